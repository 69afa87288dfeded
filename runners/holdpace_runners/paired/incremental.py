"""Which changes an incremental build may try, and what it must not find left over.

`build_record.py` checks afterwards that each changed file was read again. That proves nothing of a file that
steers the build, such as a Makefile or a list of flags: tools read those every time, and keep their outputs.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from holdpace_runners.measuring.build import COMMIT_VARIABLE
from holdpace_runners.paired.build_files import (
    build_text,
    describes_the_build,
    followed_rules,
    inspections_in,
    is_named_in,
)
from holdpace_runners.paired.build_record import BuildRecord, made_entries
from holdpace_runners.paired.checkouts import remove_entries
from holdpace_runners.paired.tree_files import is_header, is_source
from holdpace_runners.suite.cases import cache_variables

_TEXTS = {".md", ".rst", ".log", ".pyi"}
# Ways for a build to come by the code without opening the copy's files.
_FROM_ELSEWHERE = re.compile(rf"\b(git|ssh|srun|sbatch|{COMMIT_VARIABLE})\b")
_EXTENSION_MODULE = re.compile(r".*\.(cpython-[^.]*|abi3)\.so")
_DIRECTIVE = re.compile(
    r"^[ \t]*#[ \t]*(?:if|el|endif|define|undef|embed|pragma once).*"
    r"|^.*\b(?:include\w*|incbin|c?import|mod)\b.*",
    re.MULTILINE,
)
_STRING_OR_COMMENT = re.compile(r"""("(?>\\.|[^"\\\n])*+"|'\\?.')|//.*|/\*(?s:.*?)\*/""")
# Where a pyproject.toml names code of the project's own that builds it.
_HOOKS = re.compile(r"(?:cmdclass\]?|build-backend)[^\[]*")
# As setup.cfg lists them.
_UNQUOTED_HOOKS = re.compile(r"^[ \t]*cmdclass *[=:].*(?:\n[\r\n]*[ \t;].*)*", re.MULTILINE)
_ABOUT = re.compile(r"__\w+__|_?(get_)?version", re.IGNORECASE)
# In these, `//` divides.
_CYTHON = (".pyx", ".pxd", ".pxi")


class Content(NamedTuple):
    """What matters to a build in a source or a module."""

    outline: str
    """The lines that decide which other files are read with it."""
    code: list[str]
    """The lines of a source, without comments and blank lines, whose edits change no program."""


def obstacle_to_incremental_build(
    folder: Path,
    files: Collection[str],
    expected: Mapping[str, int],
    added: Collection[str],
    commands: str,
    record: BuildRecord,
) -> str | None:
    """Why the build in `folder` cannot go on. `expected` has the reads of each file that has changed."""
    if record.gap:
        return f"the last build could not be watched: {record.gap}"
    paths = [PurePosixPath(name) for name in files]
    seen = [name for name in record.counts if name in files]
    followed, rule_files = followed_rules(folder, seen, commands)
    recipes = f"{followed}\n{build_text(folder, (path for path in paths if path not in rule_files))}"
    inspections = inspections_in(followed)
    has_modules = any(name.endswith(".py") for name in expected)
    generators = _generators(folder, paths, rule_files, recipes, inspections) if has_modules else set()
    steering = rule_files | generators
    is_blind = not any(map(is_source, seen)) and _may_have_made_code(record, followed)
    has_read_modules = any(name.endswith(".py") for name in seen)
    for name, reads in expected.items():
        path = PurePosixPath(name)
        if name in record.unsure:
            return f"it is not known how often a whole build reads {name}"
        if _is_text(path):
            continue
        if is_blind and (is_source(name) or not has_read_modules):
            return "the last build was not seen to read any source file"
        if (folder / path).is_symlink() or describes_the_build(path) or path in steering:
            is_safe = False
        elif is_source(name):
            may_hide_another = is_header(name) and name in added
            # Such a read is counted like a compiler's, and may leave the old output.
            is_inspected = is_named_in(inspections, path) or re.search(r"\$[<^]", inspections)
            is_safe = not (may_hide_another or is_inspected)
        else:
            # The build may only ask whether a file is there.
            is_sought = name in added and is_named_in(recipes, path)
            is_safe = (path.suffix == ".py" or not reads) and not is_sought
        if not is_safe:
            return f"an incremental build might miss the change to {name}"
    return None


def content_of(file: Path) -> Content:
    text = _text(file) if is_source(file.name) or file.suffix == ".py" else ""
    source = text if is_source(file.name) else ""
    code = source if file.suffix in _CYTHON else _STRING_OR_COMMENT.sub(r"\1", source)
    lines = [line.rstrip() for line in code.splitlines() if line.strip()]
    return Content("\n".join(_DIRECTIVE.findall(text)), lines)


def remove_leftovers(
    folder: Path, files: Collection[str], changed: Collection[str], record: BuildRecord
) -> None:
    """Remove what benchmarks have made, as nobody watched what from, and the build's Python outputs.

    A `setup.py` that falls back on plain Python when its compiler fails would install the old module.
    """
    kept = {*record.made, *(str(parent) for name in files for parent in PurePosixPath(name).parents)}
    # PyTorch compiles its extensions again if a Python module gives it other sources or flags.
    is_only_python = all(path.suffix == ".py" or _is_text(path) for path in map(PurePosixPath, changed))
    caches = cache_variables(folder).values()

    def is_left_over(name: str) -> bool:
        file = folder / name
        if any(map(file.is_relative_to, caches)):
            return not is_only_python
        if name not in kept:
            return not (name == ".holdpace" or file.name == "__pycache__" or file.match("__pycache__/*.pyc"))
        is_link_to_install = file.is_symlink() and "site-packages" in file.readlink().parts
        return is_link_to_install or file.suffix == ".whl" or bool(_EXTENSION_MODULE.fullmatch(file.name))

    remove_entries([folder / name for name in made_entries(folder, files) if is_left_over(name)])


def _may_have_made_code(record: BuildRecord, rules: str) -> bool:
    """Whether a build that read no source may have had it from git, or run on another machine."""
    has_code = record.programs or any(is_source(name) or name.endswith((".py", ".a")) for name in record.made)
    return bool(has_code or not record.made or _FROM_ELSEWHERE.search(rules))


def _generators(
    folder: Path, paths: Collection[PurePosixPath], rules: set[PurePosixPath], recipes: str, inspections: str
) -> set[PurePosixPath]:
    """The modules among the `rules`, those that the build's files name, and all that these may import."""
    modules = [path for path in paths if path.suffix == ".py"]
    named = {
        path for path in modules if path in rules or (path.name != "setup.py" and is_named_in(recipes, path))
    }
    run = re.findall(r"-m\s+([\w.]+)", recipes) + re.findall(r"(?:import|from)\s+([\w.]+)", inspections)
    run += re.findall(r"""["']([\w.]+)""", "".join(_HOOKS.findall(recipes)))
    run += re.findall(r"= *([\w.]+)", "".join(_UNQUOTED_HOOKS.findall(recipes)))
    return with_imports(folder, modules, named, run)


def with_imports(
    folder: Path, paths: Collection[PurePosixPath], scripts: set[PurePosixPath], names: Collection[str] = ()
) -> set[PurePosixPath]:
    """The scripts, the modules among `paths` with one of the dotted `names`, and all that those import."""
    by_name: dict[str, set[PurePosixPath]] = defaultdict(set)
    for path in (each for each in paths if each.suffix == ".py"):
        by_name[path.parent.name if path.stem in ("__init__", "__main__") else path.stem].add(path)
    # The `utils` in `torch.utils` is none of the project's. A relative import starts with nothing.
    own = {"", *by_name, *(part for modules in by_name.values() for path in modules for part in path.parts)}
    found: set[PurePosixPath] = set()
    new, wanted = scripts, set(names)
    while True:
        wanted = wanted.union(*(_imported_names(folder / path) for path in new))
        words = {word for name in wanted if name.partition(".")[0] in own for word in name.split(".")}
        found |= new
        if not (new := {path for word in words & by_name.keys() for path in by_name[word]} - found):
            return found


def _imported_names(file: Path) -> set[str]:
    """The dotted names in a module's imports, except what a setup.py needs only for a version."""
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):
        nodes = list(ast.walk(ast.parse(_text(file))))
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
                used = (each for each in node.names if file.name != "setup.py" or _steers(each, nodes))
                names.update(start + each.name for each in used)
    return names


def _steers(imported: ast.alias, nodes: list[ast.AST]) -> bool:
    """Whether a setup.py uses more of an import than the likes of `__version__`."""
    name = imported.asname or imported.name.partition(".")[0]
    uses = sum(isinstance(node, ast.Name) and node.id == name for node in nodes)
    attributes = (node for node in nodes if isinstance(node, ast.Attribute) and _ABOUT.fullmatch(node.attr))
    harmless = sum(ast.unparse(node.value).partition(".")[0] == name for node in attributes)
    return not (_ABOUT.fullmatch(imported.name) or 0 < uses == harmless)


def _is_text(path: PurePosixPath) -> bool:
    return path.suffix in _TEXTS or path.name in ("holdpace.toml", ".gitignore")


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""
