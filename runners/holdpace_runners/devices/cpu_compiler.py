"""Compiling a GPU kernel's own source for the CPU, where its threads run one after another."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from holdpace_runners.devices.base import DeviceUnavailableError, Dimensions, Kernel, KernelCompileError

_BEFORE = """
#include <math.h>
#include <utility>
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __shared__ _Pragma("GCC error \\"threads cannot cooperate on the CPU: give the kernel an on_cpu\\"")
#define __syncthreads() __shared__
struct dim3 { unsigned x, y, z; };
static thread_local dim3 gridDim, blockDim, blockIdx, threadIdx;
"""
_AFTER = """
template <class... A, size_t... I>
static void holdpace_unpack(void (*f)(A...), void** p, std::index_sequence<I...>) {
  f(*static_cast<A*>(p[I])...);
}
template <class... A> static void holdpace_call(void (*f)(A...), void** p) {
  holdpace_unpack(f, p, std::index_sequence_for<A...>{});
}
#define ALONG(axis, i, n) for (i.axis = 0; i.axis < n.axis; i.axis++)
#define EACH(i, n) ALONG(z, i, n) ALONG(y, i, n) ALONG(x, i, n)
extern "C" __attribute__((visibility("default"))) void holdpace_launch(const dim3* sizes, void** arguments) {
  gridDim = sizes[0], blockDim = sizes[1];
  EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) holdpace_call(HOLDPACE_KERNEL, arguments);
}
"""


class CompiledKernel:
    """A kernel's source, built with the system's C++ compiler and loaded as a library."""

    def __init__(self, kernel: Kernel) -> None:
        compiler = find_compiler()
        if compiler is None:
            raise DeviceUnavailableError(
                f"the kernel {kernel.name!r} needs an on_cpu, or a C++ compiler (CXX)"
            )
        source = f'{_BEFORE}#line 1 "{kernel.name}.cpp"\n{kernel.source}\n{_AFTER}'
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernel.so")
            # Hidden, so that a kernel named like a function of the C library (`step`) is not taken for it.
            flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"]
            command = [
                compiler,
                *flags,
                f"-DHOLDPACE_KERNEL={kernel.name}",
                "-x",
                "c++",
                "-",
                "-o",
                str(library),
            ]
            done = subprocess.run(command, input=source, capture_output=True, text=True)
            if done.returncode:
                raise KernelCompileError(done.stderr)
            self._launch = ctypes.CDLL(str(library)).holdpace_launch

    def bind(self, grid: Dimensions, block: Dimensions, packed_arguments: int) -> Callable[[], object]:
        return partial(self._launch, (ctypes.c_uint * 6)(*grid, *block), ctypes.c_void_p(packed_arguments))


def find_compiler() -> str | None:
    return shutil.which(os.environ.get("CXX", "c++"))
