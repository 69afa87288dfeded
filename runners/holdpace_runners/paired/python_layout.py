"""Where a checkout keeps its Python code."""

from pathlib import Path, PurePosixPath

from holdpace.git import git

_USUAL_FOLDERS = {"src", "python", "py", "lib"}
_NOT_THE_PRODUCT = {"third_party", "3rdparty", "thirdparty", "vendor", "external", "extern", "test", "tests"}
_PROJECT_FILES = {"pyproject.toml", "setup.py", "setup.cfg"}


def own_packages(repository: Path, commit: str, checkout: Path) -> dict[str, Path]:
    """The top-level packages that the repository would install, each with the folder to import it from."""
    listed = git(repository, "ls-tree", "-r", "-z", "--name-only", commit)
    files = {PurePosixPath(name) for name in listed.split("\0") if name}
    packages = {file.parent for file in files if file.name == "__init__.py"}
    projects = {file.parent for file in files if file.name in _PROJECT_FILES} | {PurePosixPath()}

    def is_installed(package: PurePosixPath) -> bool:
        folder = package.parent
        is_top_level = bool(package.name) and folder not in packages
        in_a_project = folder in projects or (folder.name in _USUAL_FOLDERS and folder.parent in projects)
        return is_top_level and in_a_project and _NOT_THE_PRODUCT.isdisjoint(package.parts)

    # Deepest first, so that of two packages with one name the shallower wins.
    deepest_first = sorted(packages, key=lambda package: -len(package.parts))
    return {package.name: checkout / package.parent for package in deepest_first if is_installed(package)}
