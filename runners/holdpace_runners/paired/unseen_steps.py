"""Steps of an incremental build for which its reads prove nothing.

A tool of the project's own may read an edited file and keep its old output. And nobody counts the reads of
code that the build puts outside the copy.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from holdpace_runners.paired.build_commands import commands_in
from holdpace_runners.paired.build_files import is_named_in
from holdpace_runners.paired.incremental import with_imports
from holdpace_runners.paired.tree_files import is_compiled, is_source, start_of

_INTERPRETER = re.compile(
    r"(python[\d.]*|(ba|da|z)?sh|perl|ruby|node|lua|awk|tclsh)|\$.*(PYTHON|PERL|SHELL).*", re.IGNORECASE
)
# A variable that may hold the names of sources, being no output, folder, program, version or count.
_ANY_FILES = re.compile(
    r"\$[<^?+*1-9]|`|\$[({]?+"
    r"(?!\w*(?:DIR|ROOT|PWD|PYTHON|PERL|SHELL|EXECUTABLE|COMMAND|COMPILER|VERSION|NPROC|JOBS))\w",
    re.IGNORECASE,
)
_PATH = re.compile(r"""(?<![\w.$)}/])(?:~|\.\.)?/[^\s"';&|<>():]+""")


def tool_that_may_keep_output(
    folder: Path, rules: str, opened: Collection[str], edited: Collection[str]
) -> str | None:
    """Why a build cannot be trusted, if it ran a tool of the project that may be given an `edited` file.

    `rules` have their variables filled. `opened` are the project's files and programs that the build opened.
    """
    paths = [*map(PurePosixPath, opened)]
    runs: dict[PurePosixPath, list[str]] = defaultdict(list)
    for tool, arguments in _runs_of(folder, paths, rules):
        runs[tool] += arguments
    for tool, arguments in runs.items():
        code = with_imports(folder, paths, {tool}) if tool.suffix == ".py" else {tool}
        # The text of a shell script is part of the rules.
        scripts = (folder / each for each in code if each.suffix != ".sh" and not is_compiled(folder / each))
        text = "\n".join([*arguments, *(start_of(each).decode(errors="replace") for each in scripts)])
        takes_any = any(map(_ANY_FILES.search, arguments))
        folders = {word.rstrip("/").rpartition("=")[2].rpartition("/")[2] for word in arguments}
        for path in map(PurePosixPath, edited):
            is_matched = path.suffix and re.search(rf"""[*%"']{re.escape(path.suffix)}\b""", text)
            if takes_any or is_matched or is_named_in(text, path) or folders & {*path.parent.parts}:
                return f"the incremental build ran {tool}, which may have kept its old output for {path}"
    return None


def code_made_outside(folder: Path, rules: str, started: float) -> str | None:
    """Why a build cannot be trusted, if it wrote code to a place that its `rules` name outside the copy."""
    for word in sorted(set(_PATH.findall(rules))):
        file = Path(os.path.normpath(folder / os.path.expanduser(word)))  # noqa: PTH111
        with suppress(OSError, ValueError):
            is_new = not file.is_relative_to(folder) and file.stat().st_mtime >= started
            if is_new and (is_source(word) or is_compiled(file)):
                return f"the incremental build wrote {file}, whose readers cannot be counted"
    return None


def _runs_of(
    folder: Path, paths: Collection[PurePosixPath], rules: str
) -> Iterator[tuple[PurePosixPath, list[str]]]:
    """Each of these files that the rules run, with its arguments."""
    by_name: dict[str, list[PurePosixPath]] = defaultdict(list)
    for path in paths:
        if path.name != "setup.py" and not is_source(path.name):
            by_name[path.name].append(path)
    for words in commands_in(rules):
        if "-P" in words[:-1] and "cmake" in words[0].lower():
            at = words.index("-P") + 1
        elif _INTERPRETER.fullmatch(words[0].rpartition("/")[2]):
            at = next((at for at, word in enumerate(words) if at and not word.startswith("-")), 0)
        else:
            at = 0
        is_module = at and words[at - 1] == "-m"
        name = f"{words[at].rpartition('.')[2]}.py" if is_module else words[at].rpartition("/")[2]
        # A list of files or a rule's target starts a line too.
        is_target = "".join(words[1:2]).startswith(":")
        for path in by_name.get(name, ()):
            if at or (os.access(folder / path, os.X_OK) and not is_target):
                # What `>` names is no input.
                yield path, re.sub(r">\s*\S+", "", " ".join([*words[1:at], *words[at + 1 :]])).split()
