"""Comparing two ROCm releases: each side must really run on the HIP runtime that its variables name."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from holdpace.errors import HoldpaceError
from holdpace_runners.devices import find_device
from holdpace_runners.devices.hip_runtime import LIBRARY, loaded_runtimes, torch_runtime
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.engines import may_import_torch

_ROOT, _SEARCH_PATH = "ROCM_PATH", "LD_LIBRARY_PATH"
# Keys of the environment. Only a comparison of two set-ups has them, so they split no history.
_MAPPED, _OF_TORCH = "hip_library", "torch_hip_library"


@dataclass(frozen=True)
class RocmSide:
    """A side's commit, the Python and variables that it was given, and its environment."""

    commit: str
    python: str | None
    variables: Mapping[str, str]
    environment: Mapping[str, object]


def with_both_names(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables, with a ROCm that only one of `ROCM_PATH` and `LD_LIBRARY_PATH` names also in the other.

    hip-python 10 follows the first; earlier releases, engines and commands follow the second.
    """
    completed, by_root, by_path = dict(variables), _by_root(variables), _by_search_path(variables)
    if by_path and not by_root:
        completed[_ROOT] = str(by_path.parent.parent)
    elif by_root and by_root.exists() and not by_path:
        folders = [variables.get(_SEARCH_PATH), str(by_root.parent)]
        if _SEARCH_PATH not in variables:
            folders.append(os.environ.get(_SEARCH_PATH))
        completed[_SEARCH_PATH] = os.pathsep.join(filter(None, folders))
    return completed


def describe_libraries() -> dict[str, str]:
    """The runtime that this process maps, and the one that a process with PyTorch would, if another."""
    find_device("hip")
    libraries = {_MAPPED: " and ".join(loaded_runtimes())}
    if bundled := torch_runtime():
        libraries[_OF_TORCH] = str(bundled.resolve())
    return libraries


def require_named_runtimes(base: RocmSide, head: RocmSide, cases: Sequence[SuiteCase]) -> None:
    """Raise unless each side maps the runtime that it names, and two runtimes are really two."""
    for name, side in (("base", base), ("head", head)):
        mapped = side.environment[_MAPPED]
        for named in _named(side.variables):
            if str(named.resolve()) != mapped:
                reason = "" if named.exists() else ", which does not exist"
                raise HoldpaceError(f"the {name}'s variables name {named}{reason}, but it loads {mapped}")
    if base.environment[_MAPPED] == head.environment[_MAPPED]:
        if _apart_from_rocm(base) == _apart_from_rocm(head):
            raise HoldpaceError(
                f"both sides load {head.environment[_MAPPED]}, so there is nothing to compare"
            )
        return
    bundled = head.environment.get(_OF_TORCH)
    if bundled and bundled == base.environment.get(_OF_TORCH):
        for case in cases:
            if may_import_torch(str(case.params["engine"]), case.definition.model):
                raise HoldpaceError(
                    f"{case.benchmark} would run on PyTorch's own runtime on both sides ({bundled}): install "
                    "a PyTorch for each ROCm release, and give --base-python and --head-python"
                )


def _by_root(variables: Mapping[str, str]) -> Path | None:
    return Path(variables[_ROOT], "lib", LIBRARY) if variables.get(_ROOT) else None


def _by_search_path(variables: Mapping[str, str]) -> Path | None:
    return next((file for folder in _folders(variables) if (file := Path(folder, LIBRARY)).exists()), None)


def _folders(variables: Mapping[str, str]) -> list[str]:
    return [folder for folder in variables.get(_SEARCH_PATH, "").split(os.pathsep) if folder]


def _named(variables: Mapping[str, str]) -> list[Path]:
    return [file for file in (_by_root(variables), _by_search_path(variables)) if file]


def _apart_from_rocm(side: RocmSide) -> object:
    """All else that can make a side differ. A folder that is not there cannot."""
    others = {name: value for name, value in side.variables.items() if name not in (_ROOT, _SEARCH_PATH)}
    folders = [Path(folder) for folder in _folders(side.variables)]
    # A relative folder is in the side's checkout, and may be made by its build.
    kept = [
        each
        for each in folders
        if not each.is_absolute() or (each.is_dir() and not (each / LIBRARY).exists())
    ]
    return side.commit, side.python, others, kept


if __name__ == "__main__":
    print(json.dumps(describe_libraries()))
