"""The cost of one tiny kernel in a chain, beside C++, CuPy and PyTorch. Needs an NVIDIA card and nvcc."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import cupy
import numpy as np
import torch

from holdpace_runners.devices.base import Device
from holdpace_runners.devices.kernels import ADD_ONE
from holdpace_runners.executor.plan import Plan
from holdpace_runners.executor.program import Program
from holdpace_runners.models.executor_benchmarks import launch_elementwise
from side_by_side import device_from_arguments, meets, take_turns, timed

KERNELS = 1000
BRANCHES = 4


def cpp_baseline(architecture: str) -> ctypes.CDLL:
    """Compile and load `launch_baseline.cu`."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("launch_baseline.cu"), Path(folder, "baseline.so")
        flags = ["-O3", f"-arch={architecture}", "-shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        baseline = ctypes.CDLL(str(library))
    baseline.prepare(KERNELS)
    return baseline


def chains(device: Device, scope: ExitStack, branches: int, streams: int, graph: bool) -> Callable[[], float]:
    """Return a timer for 1,000 tiny kernels, split into independent chains, one for each branch."""
    plan = Plan()
    counters = [plan.buffer(f"counter {n}", 32) for n in range(branches)]
    for _ in range(KERNELS // branches):
        for counter in counters:
            launch_elementwise(plan, ADD_ONE, counter)
    program = scope.enter_context(Program(plan, device, streams=streams))
    if graph:
        program.capture()
    return timed(program.run)


def peers(device: Device) -> dict[str, Callable[[], float]]:
    """Return timers for the same chain in CuPy and in PyTorch."""
    kernel, tensor = cupy.RawKernel(ADD_ONE.source, ADD_ONE.name), torch.zeros(32, device="cuda")
    arguments = cupy.zeros(32, "float32"), np.int32(32)

    def with_cupy() -> None:
        for _ in range(KERNELS):
            kernel((1,), (32,), arguments)
        device.synchronize()

    def with_torch() -> None:
        for _ in range(KERNELS):
            tensor.add_(1)
        device.synchronize()

    return {"CuPy": timed(with_cupy), "torch eager": timed(with_torch)}


def main() -> int:
    device = device_from_arguments(__doc__)
    baseline = cpp_baseline(device.info.architecture)
    with ExitStack() as scope:
        timers = {
            "C++ graph": timed(baseline.replay),
            "holdpace graph": chains(device, scope, 1, 1, graph=True),
            "C++ direct": timed(baseline.direct),
            "holdpace direct": chains(device, scope, 1, 1, graph=False),
            **peers(device),
            "branches, one stream": chains(device, scope, BRANCHES, 1, graph=True),
            "branches, four streams": chains(device, scope, BRANCHES, BRANCHES, graph=True),
        }
        times = take_turns(timers, rounds=100)
    for name, seconds in times.items():
        print(f"  {name:24}{seconds / KERNELS * 1e6:7.3f} \u00b5s a kernel")
    results = [
        meets("graph over C++ graph", times["holdpace graph"] / times["C++ graph"], at_most=1.1),
        meets("direct over C++ direct", times["holdpace direct"] / times["C++ direct"], at_most=1.5),
        meets(
            "four streams' rate",
            times["branches, one stream"] / times["branches, four streams"],
            at_least=2.5,
        ),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
