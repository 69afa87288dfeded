"""The files that describe a build, such as Makefiles, and what their text shows."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from holdpace.git import run_git
from holdpace_runners.paired.build_commands import with_possible_values, with_variables_filled
from holdpace_runners.paired.tree_files import is_header, is_source, start_of

_SUFFIXES = {".cmake", ".mk", ".sh", ".toml", ".cfg", ".bzl", ".bazel", ".ninja", ".am", ".ac", ".mak"}
_NAMES = {
    *("CMakeLists.txt", "CMakePresets.json", "CMakeUserPresets.json", "Makefile", "makefile", "GNUmakefile"),
    *("setup.py", "meson.build", "meson.options", "BUILD", "SConstruct", "conanfile.py", "build.rs"),
    *("hatch_build.py", "pdm_build.py"),
}
_MAKEFILE = re.compile(r"Makefile\.\w+|[Mm]ake[\w.-]*\.(inc|def)")
# A line that takes in more rules.
_INCLUSION = re.compile(
    r"^[ \t]*(?:[-s]?include[ \t(]|source |\. ).*|\b(?:make|MAKE)\b.*?\s-f *\S+", re.MULTILINE
)
_UNFILLED = re.compile(r"\$[({](?:\w+|shell [^()\n]*)[)}]|\$\w+")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# A command whose output becomes part of a rule or a flag, or a line that compares contents.
_INSPECTION = re.compile(
    r"\$[({](?:shell|file|cat|grep|sed|awk|head|tail|cut|python[\d.]*) (?:\([^()\n]*\)|[^)\n])*|`[^`\n]*`"
    r"|^[ \t]*\w+[ \t]*!=.*|^.*\b(?:cmp|diff|(?:ck|md5|sha\d*)sum) .*",
    re.MULTILINE,
)
_NEW_FOLDER = re.compile(r"\$\(shell (?=mkdir [^;&|`\n]*$)", re.MULTILINE)


def describes_the_build(path: PurePosixPath) -> bool:
    """Whether a file is one of the build's own, by its name."""
    is_listed = path.name in _NAMES or path.suffix in _SUFFIXES or bool(_MAKEFILE.fullmatch(path.name))
    return (is_listed or path.name.startswith("requirements")) and path.name != "holdpace.toml"


def build_text(folder: Path, paths: Iterable[PurePosixPath]) -> str:
    """The text of those among the paths that describe the build, without lines of comment."""
    return _uncommented(b"\n".join(start_of(folder / path) for path in filter(describes_the_build, paths)))


def followed_rules(folder: Path, opened: Iterable[str], commands: str) -> tuple[str, set[PurePosixPath]]:
    """The text of the commands and of the rules among the files that a build `opened`, and those files."""
    paths = set(map(PurePosixPath, opened))
    text, found, new = commands, set[PurePosixPath](), set(filter(describes_the_build, paths))
    while True:
        text += "\n" + _uncommented(b"\n".join(start_of(folder / path) for path in sorted(new)))
        found |= new
        # A command or a condition may give a variable another value than the one that is filled in.
        whole = text.replace("\\\n", " ")
        lines = _INCLUSION.findall(f"{with_variables_filled(text)}\n{whole}")
        included = with_possible_values("\n".join(lines), whole)
        names = set(re.findall(r"[\w.+*-]+", _UNFILLED.sub("*", included)))
        # A bare variable is mostly the compiler's lists of headers.
        patterns = [name for name in names if "*" in name and name.strip("*.")]
        # What `$(addsuffix .inc,$(PARTS))` leaves.
        patterns += [f"*{name}" for name in names if re.fullmatch(r"\.\w+", name)]
        new = {
            path
            for path in paths - found
            if path.name in names or any(fnmatchcase(path.name, each) for each in patterns)
            if is_header(path.name) or not is_source(path.name)
        }
        if not new:
            return text, found


def committed_build_text(repository: Path, contents: Mapping[PurePosixPath, str]) -> str:
    """The same of a commit with these `contents`. Its checkout will not do, as a build may rewrite them."""
    ids = "".join(f"{own.split()[-1]}\n" for path, own in contents.items() if describes_the_build(path))
    return _uncommented(run_git(repository, "cat-file", "--batch", stdin=ids.encode())) if ids else ""


def inspections_in(text: str) -> str:
    """The commands that look into a file without making anything of it, and their variables' values."""
    text = text.replace("\\\n", " ")
    return with_possible_values("\n".join(_INSPECTION.findall(_NEW_FOLDER.sub("", text))), text)


def is_named_in(text: str, path: PurePosixPath) -> bool:
    return path.name in text and bool(re.search(rf"(?<![\w.-]){re.escape(path.name)}\b", text))


def _uncommented(text: bytes) -> str:
    return _COMMENT.sub("", text.decode(errors="replace"))
