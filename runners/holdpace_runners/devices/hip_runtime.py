"""Which copy of AMD's runtime a process uses.

PyTorch's ROCm wheels bring a copy of their own. Of two copies in one process only the first sees the card,
and they share no streams.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from holdpace.errors import HoldpaceError

LIBRARY = "libamdhip64.so"
_MEMORY_MAP = Path("/proc/self/maps")


def torch_runtime() -> Path | None:
    """The runtime that the installed PyTorch brings, if any. It does not import PyTorch."""
    return _torch_library(LIBRARY)


def use_torch_runtime() -> None:
    """Import PyTorch if it is a ROCm build, and make hip-python use the runtime that it brings.

    Call it before the first look at a device. It does not touch the card, so a fork may follow.
    """
    if _torch_library("libtorch_hip.so") and find_spec("hip"):
        # Its profiler sees no kernels unless it is loaded before HIP starts.
        import_module("torch")
        choose_runtime()


def choose_runtime() -> None:
    """Take PyTorch's runtime if PyTorch is loaded already, or if the machine has no other."""
    library = torch_runtime()
    if library and ("torch" in sys.modules or not _rocm_is_installed()):
        _open_in_hip_python(library)


def loaded_runtimes() -> list[str]:
    """The files of the runtimes that this process has mapped."""
    lines = _MEMORY_MAP.read_text().splitlines() if _MEMORY_MAP.exists() else []
    return sorted({line.split(maxsplit=5)[-1] for line in lines if f"/{LIBRARY}" in line})


def require_one_runtime() -> None:
    """Raise if this process has mapped two runtimes."""
    if len(copies := loaded_runtimes()) > 1:
        raise HoldpaceError(
            f"two HIP runtimes are loaded ({' and '.join(copies)}), and only one can use the card: "
            "use builds of PyTorch and of the engine for one ROCm release, and name that release "
            "in both ROCM_PATH and LD_LIBRARY_PATH"
        )


@contextmanager
def variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable for a block, so that no child process inherits it."""
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


def _torch_library(name: str) -> Path | None:
    spec = PathFinder.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    library = Path(spec.origin).parent / "lib" / name
    return library if library.exists() else None


@cache
def _open_in_hip_python(library: Path) -> None:
    from hip import hip, hiprtc

    # The first step of `import torch`. Up to 7.2 hip-python asks for its libraries by name, and gets these.
    ctypes.CDLL(str(library.with_name("libtorch_global_deps.so")), ctypes.RTLD_GLOBAL)
    # hip-python 10 opens them under ROCM_PATH, at its first call. Builds of extensions need the real value.
    with variable("ROCM_PATH", str(library.parent.parent)):
        hip.hipGetErrorName(hip.hipError_t.hipSuccess)
        hiprtc.hiprtcGetErrorString(hiprtc.hiprtcResult.HIPRTC_SUCCESS)


def _rocm_is_installed() -> bool:
    """Whether there is a runtime in one of the places where hip-python looks."""
    root = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
    if find_spec("rocm_sdk") or Path(root, "lib", LIBRARY).exists():
        return True
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return False
    return True
