"""Where a checkout keeps its Python code, as git holds it and as its build has installed it."""

import filecmp
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from holdpace.git import git
from holdpace_runners.worker.import_check import distributions_in

_USUAL_FOLDERS = {"src", "python", "py", "lib"}
_NOT_THE_PRODUCT = {"third_party", "3rdparty", "thirdparty", "vendor", "external", "extern", "test", "tests"}
_PROJECT_FILES = {"pyproject.toml", "setup.py", "setup.cfg"}
_SITE_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class PythonLayout:
    """The Python code of one checkout.

    `packages` and `modules` are the top-level ones that the repository would install, each with the folder
    to import its source from. `tracked` are the Python files that git holds.
    """

    checkout: Path
    packages: dict[str, Path]
    modules: dict[str, Path]
    tracked: set[Path]

    def built_folders(self) -> list[Path]:
        """The folders of the checkout into which the build has put this code. They go before its source."""
        found: dict[str, list[Path]] = {}
        for folder, name in self._built_copies():
            if not self._is_a_release(folder, name):
                found.setdefault(name, []).append(folder)
        chosen = []
        for name, folders in found.items():
            source = self.packages.get(name) or self.modules[name]
            # A build may leave a half-made copy, and finish another or the source. The first best one wins.
            candidates = [*sorted(folders, key=lambda each: each.name not in _SITE_FOLDERS), source]
            best = max(candidates, key=lambda each: self._count_built_modules(each, name, source))
            if best != source:
                chosen.append(best)
        return list(dict.fromkeys(chosen))

    def _built_copies(self) -> Iterator[tuple[Path, str]]:
        """Each untracked copy of a package or module, as the folder that holds it and its name."""
        for parent, inner, files in os.walk(self.checkout):
            folder = Path(parent)
            # No top-level name is imported from inside a package, and a clone is another project's.
            if folder != self.checkout and ("__init__.py" in files or ".git" in (*inner, *files)):
                inner.clear()
                continue
            inner[:] = sorted(name for name in inner if name not in (".git", "__pycache__"))
            for name in self.packages.keys() & inner:
                inits = (folder / name).glob("__init__.*")
                if any(file not in self.tracked for file in inits) and folder != self.packages[name]:
                    yield folder, name
            for file in files:
                name = file.partition(".")[0]
                is_installed = file == f"{name}.py" and folder.name in _SITE_FOLDERS
                if name in self.modules and (is_installed or _is_extension(file, name)):
                    yield folder, name

    def _count_built_modules(self, folder: Path, name: str, source: Path) -> int:
        """How many modules of the copy in a folder git does not hold."""
        files = [*folder.glob(f"{name}.*"), *(folder / name).rglob("*")]
        modules = (file for file in files if file.suffix in (".py", ".so"))
        return sum(source / file.relative_to(folder) not in self.tracked for file in modules)

    def _is_a_release(self, folder: Path, name: str) -> bool:
        """Whether a copy came from a package index, as a dependency, and differs from this revision."""
        # An installer writes direct_url.json for whatever it did not find by name.
        by_name = (
            names for info, names in distributions_in(folder) if not (info / "direct_url.json").exists()
        )
        if not any(names & {name, f"{name}.py"} for names in by_name):
            return False
        source = self.packages.get(name) or self.modules[name]
        own = (
            file for file in (source / f"{name}.py", *(source / name).rglob("*.py")) if file in self.tracked
        )
        pairs = ((file, folder / file.relative_to(source)) for file in own if file.exists())
        return any(copy.exists() and not filecmp.cmp(file, copy, shallow=False) for file, copy in pairs)


def _is_extension(file: str, name: str) -> bool:
    return file in (f"{name}.so", f"{name}.abi3.so") or (".cpython-" in file and file.endswith(".so"))


def read_layout(repository: Path, commit: str, checkout: Path) -> PythonLayout:
    """The layout of a commit, from the repository: git must not run in a checkout that has been built."""
    listed = git(repository, "ls-tree", "-r", "-z", "--name-only", commit)
    files = {PurePosixPath(name) for name in listed.split("\0") if name}
    packages = {file.parent for file in files if file.name == "__init__.py"}
    modules = {file.with_suffix("") for file in files if file.suffix == ".py" and file.name != "setup.py"}
    projects = {file.parent for file in files if file.name in _PROJECT_FILES} | {PurePosixPath()}

    def is_installed(path: PurePosixPath) -> bool:
        folder = path.parent
        is_top_level = path.name.isidentifier() and folder not in packages
        in_a_project = folder in projects or (folder.name in _USUAL_FOLDERS and folder.parent in projects)
        return is_top_level and in_a_project and _NOT_THE_PRODUCT.isdisjoint(path.parts)

    def by_name(paths: set[PurePosixPath]) -> dict[str, Path]:
        # Deepest first, so that of two with one name the shallower wins.
        deepest_first = sorted(paths, key=lambda path: (-len(path.parts), path))
        return {path.name: checkout / path.parent for path in deepest_first if is_installed(path)}

    tracked = {checkout / file for file in files if file.suffix in (".py", ".pyi")}
    return PythonLayout(checkout, by_name(packages), by_name(modules), tracked)
