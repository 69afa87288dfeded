"""Steps of an incremental build for which its reads prove nothing.

A tool of the project's own may read an edited file and keep its old output. And nobody counts the reads of
code that the build puts outside the copy.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from holdpace_runners.paired.build_files import is_named_in, with_variables_filled
from holdpace_runners.paired.tree_files import is_compiled, is_source, start_of

_SCRIPTS = (".py", ".sh", ".bash", ".pl", ".rb", ".js", ".lua", ".awk", ".tcl")
# What stands before the name of a program that is run, in a Makefile, a shell script or CMake.
_RUNS = r"(?:^[ \t@-]*|[;&|(`]\s*|\b(?:COMMAND|then|do|else)\s+)[^\s:=]*"
_RUNS_CMAKE_SCRIPT = r"-P\s*\S*"
# A variable that may hold the names of sources, as it is no output, folder, program or version.
_ANY_FILES = re.compile(
    r"\$[<^?+*1-9]|\$[({]?+(?!\w*(?:DIR|ROOT|PWD|PYTHON|PERL|SHELL|EXECUTABLE|COMMAND|COMPILER|VERSION))\w",
    re.IGNORECASE,
)
_KEEPS_A_NAME = re.compile(r"^\s*(?:export\s+)?\w+\s*[:?+]*=|\b(?:set|find_program)\s*\(", re.IGNORECASE)
_PATH = re.compile(r"""(?<![\w.$)}/])(?:~|\.\.)?/[^\s"';&|<>():]+""")


def tool_that_may_keep_output(
    folder: Path, rules: str, opened: Collection[str], programs: Collection[str], edited: Collection[str]
) -> str | None:
    """Why a build cannot be trusted, if it ran a tool of the project that may be given an `edited` file.

    `opened` are the files that the build opened, and `programs` those that it has made.
    """
    lines = rules.replace("\\\n", " ").splitlines()
    for tool, uses in _tools(folder, lines, opened, programs):
        script = "" if tool in programs else start_of(folder / tool).decode(errors="replace")
        text = "\n".join([*uses, script])
        # A compiled tool may find its input by itself.
        takes_any = tool in programs or any(
            _ANY_FILES.search(use) or _KEEPS_A_NAME.search(use) for use in uses
        )
        for path in map(PurePosixPath, edited):
            is_matched = path.suffix and re.search(rf"""[*%"']{re.escape(path.suffix)}\b""", text)
            if takes_any or is_matched or is_named_in(text, path):
                return f"the incremental build ran {tool}, which may have kept its old output for {path}"
    return None


def code_made_outside(folder: Path, rules: str, started: float) -> str | None:
    """Why a build cannot be trusted, if it wrote code to a place that its rules name outside the copy."""
    for word in sorted(set(_PATH.findall(with_variables_filled(rules)))):
        file = Path(os.path.normpath(folder / os.path.expanduser(word)))  # noqa: PTH111
        # Unlike `Path.exists`, this takes a word that is too long to be a file's name.
        if "\0" in word or file.is_relative_to(folder) or not os.access(file, os.R_OK):
            continue
        if file.stat().st_mtime >= started and (is_source(word) or is_compiled(file)):
            return f"the incremental build wrote {file}, whose readers cannot be counted"
    return None


def _tools(
    folder: Path, lines: list[str], opened: Collection[str], programs: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each script or program that the build opened and its rules use, with the lines that name it."""
    rules = "\n".join(lines)
    modules = {name.rpartition(".")[2] for name in re.findall(r"-m\s+([\w.]+)", rules)}
    for name in sorted(opened):
        path = PurePosixPath(name)
        called = path.stem if path.suffix == ".py" and path.stem in modules else path.name
        if called not in rules or path.name == "setup.py":
            continue
        if name in programs:
            before = _RUNS
        elif path.suffix == ".cmake":
            before = _RUNS_CMAKE_SCRIPT
        elif path.suffix in _SCRIPTS or (not path.suffix and start_of(folder / name).startswith(b"#!")):
            before = ""
        else:
            continue
        use = re.compile(rf"{before}(?<![\w-]){re.escape(called)}(?![\w.-]|\s*:)")
        if uses := [line for line in lines if called in line and use.search(line)]:
            yield name, uses
