"""Where a checkout keeps its Python code, as git holds it and as its build has installed it."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from holdpace.git import git
from holdpace_runners.worker.import_check import distributions_in, installed_from

# Where a checkout keeps what its build installed outside it.
KEPT_INSTALLS = Path(".holdpace", "site-packages")
_USUAL_FOLDERS = {"src", "python", "py", "lib"}
_NOT_THE_PRODUCT = {"third_party", "3rdparty", "thirdparty", "vendor", "external", "extern", "test", "tests"}
_PROJECT_FILES = {"pyproject.toml", "setup.py", "setup.cfg"}
SITE_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class PythonLayout:
    """The Python code of one checkout.

    `packages` and `modules` are the top-level ones that the repository would install, each with the folder
    to import its source from. `tracked` are the Python files that git holds, and `contents` has the id of
    every file's content.
    """

    checkout: Path
    packages: dict[str, Path]
    modules: dict[str, Path]
    tracked: set[Path]
    contents: dict[PurePosixPath, str]

    def built_folders(self) -> list[Path]:
        """The folders of the checkout into which the build has put this code. They go before its source."""
        sites = (
            folder
            for folder, inner, _ in self._folders()
            if folder.name in SITE_FOLDERS or any(name.endswith(".dist-info") for name in inner)
        )
        others = filter(self._holds_other_installs, sites)
        return list(dict.fromkeys([*self._best_copies().values(), *others]))

    def link_built_files(self) -> None:
        """Link into the source what only the build's copy has, such as extension modules.

        Python puts a script's folder first on its path, and so finds the source whatever `PYTHONPATH` says.
        """
        for name, folder in self._best_copies().items():
            source = self.packages.get(name) or self.modules[name]
            for file in [*folder.glob(f"{name}.*so"), *(folder / name).rglob("*")]:
                link = source / file.relative_to(folder)
                # The build may have left a link that leads out of the checkout.
                is_inside = link.parent.resolve().is_relative_to(self.checkout.resolve())
                if is_inside and "__pycache__" not in file.parts and not os.path.lexists(link):
                    with suppress(OSError):
                        link.symlink_to(file)

    def _best_copies(self) -> dict[str, Path]:
        """For each package or module whose built copy is as complete as its source, that copy's folder."""
        found: dict[str, list[Path]] = {}
        for folder, name in self._built_copies():
            if not self._is_a_release(folder, name):
                found.setdefault(name, []).append(folder)
        chosen = {}
        for name, folders in found.items():
            source = self.packages.get(name) or self.modules[name]
            # A build may leave a half-made copy, and finish another or the source. The first best one wins.
            candidates = [*sorted(folders, key=lambda each: each.name not in SITE_FOLDERS), source]
            best = max(candidates, key=lambda each: self._count_built_modules(each, name, source))
            if best != source:
                chosen[name] = best
        return chosen

    def _holds_other_installs(self, folder: Path) -> bool:
        """Whether the build installed code here that has no package in git, as a lone extension has not."""
        names = {
            name
            for info, held in distributions_in(folder, local=True)
            if (source := installed_from(info)) and source.is_relative_to(self.checkout.resolve())
            for name in held
        }
        if folder == self.checkout / KEPT_INSTALLS:
            names = {entry.name for entry in folder.iterdir()}
        modules = {name.partition(".")[0] for name in names if not name.endswith("-info")}
        return bool(modules - {*self.packages, *self.modules})

    def _folders(self) -> Iterator[tuple[Path, list[str], list[str]]]:
        """Each folder of the checkout that could be on Python's path, with its folders and its files."""
        for parent, inner, files in os.walk(self.checkout):
            folder = Path(parent)
            # No top-level name is imported from inside a package, and a clone is another project's.
            if folder != self.checkout and ("__init__.py" in files or ".git" in (*inner, *files)):
                inner.clear()
                continue
            inner[:] = sorted(name for name in inner if name not in (".git", "__pycache__"))
            yield folder, inner, files

    def _built_copies(self) -> Iterator[tuple[Path, str]]:
        """Each untracked copy of a package or module, as the folder that holds it and its name."""
        for folder, inner, files in self._folders():
            for name in self.packages.keys() & inner:
                inits = (folder / name).glob("__init__.*")
                if any(file not in self.tracked for file in inits) and folder != self.packages[name]:
                    yield folder, name
            for file in files:
                name = file.partition(".")[0]
                is_installed = file == f"{name}.py" and folder.name in SITE_FOLDERS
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
    listed = (line.partition("\t") for line in git(repository, "ls-tree", "-r", "-z", commit).split("\0"))
    files = {PurePosixPath(name): content for content, _, name in listed if name}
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
    return PythonLayout(checkout, by_name(packages), by_name(modules), tracked, files)
