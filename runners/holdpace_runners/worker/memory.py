"""A worker's memory: its peak on the host, and giving back what a case has left."""

import ctypes
import gc
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType


def peak_resident_bytes() -> int:
    # On Linux, getrusage would report the parent's peak if that was higher.
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) << 10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10


def restart_resident_peak() -> bool:
    """Give freed memory back to the system, and count the peak from here. False where that cannot be done."""
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except (AttributeError, OSError):
        return False
    return True


def free_unused_memory() -> None:
    """Free all that nothing refers to, with PyTorch's caches on the GPU, and restart PyTorch's peak."""
    gc.collect()
    if torch := _torch_on_gpu():
        # cuBLAS keeps a workspace for every stream that it has seen, also after the stream is gone.
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def tensor_bytes_on_gpu() -> int:
    torch = _torch_on_gpu()
    return int(torch.cuda.memory_allocated()) if torch else 0


def _torch_on_gpu() -> ModuleType | None:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None
