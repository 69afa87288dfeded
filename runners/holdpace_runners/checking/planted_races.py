"""Schedules with a known ordering fault, and each with the fault fixed.

They show that the race hunt works on a device. All compute GELU of both halves of the input.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from holdpace_runners.devices.kernels import GELU
from holdpace_runners.executor.plan import Buffer, Plan
from holdpace_runners.executor.schedule import HOST, NULL, Do, Instruction, Record, Schedule, Wait
from holdpace_runners.models.executor_benchmarks import gelu, launch_elementwise
from holdpace_runners.workload.base import Workload


class Halves:
    """The upload, GELU and download steps for each half of the input."""

    def __init__(self, size: int) -> None:
        plan, self._right = Plan(), gelu(2 * size)
        [source], [result] = self._right.inputs, self._right.outputs
        self.x = [plan.scratch(f"x{half}", size) for half in (0, 1)]
        y = [plan.scratch(f"y{half}", size) for half in (0, 1)]
        rows = slice(0, size), slice(size, None)
        self.up = [plan.copy(self.x[half], source[rows[half]]) for half in (0, 1)]
        self.gelu = [launch_elementwise(plan, GELU, y[half], self.x[half]) for half in (0, 1)]
        self.down = [plan.copy(result[rows[half]], y[half]) for half in (0, 1)]

    def whole(self, half: int, stream: int) -> list[Instruction]:
        return [Do(steps[half], stream) for steps in (self.up, self.gelu, self.down)]

    def workload(
        self, instructions: list[Instruction], homes: Mapping[Buffer, Buffer] | None = None
    ) -> Workload:
        return replace(self._right, plan=Schedule(instructions, homes or {}))

    def sharing_x(self) -> dict[Buffer, Buffer]:
        return {self.x[1].buffer: self.x[0].buffer}


def _after(event: int, earlier: int, later: int, present: bool = True) -> list[Instruction]:
    return [Record(event, earlier), Wait(event, later)] if present else []


def unordered_read_back(h: Halves, fixed: bool) -> Workload:
    """A plain copy to the host overtakes the kernel: the fault of ONNX Runtime's GELU and LayerNorm."""
    computed = [*h.whole(0, 0), Do(h.up[1], 0), Do(h.gelu[1], 0)]
    return h.workload([*computed, *_after(0, 0, HOST, fixed), Do(h.down[1], NULL)])


def unordered_upload(h: Halves, fixed: bool) -> Workload:
    """A plain copy from the host replaces an input that a kernel has yet to read."""
    second = [Do(h.up[1], NULL), Do(h.gelu[1], 0), Do(h.down[1], 0)]
    return h.workload([*h.whole(0, 0), *_after(0, 0, HOST, fixed), *second], h.sharing_x())


def missing_wait(h: Halves, fixed: bool) -> Workload:
    """A kernel does not wait for the upload on another stream."""
    upload = [*_after(0, 0, 1), Do(h.up[1], 1), Record(1, 1)]
    second = [Do(h.gelu[1], 0), Do(h.down[1], 0)]
    ordered: list[Instruction] = [Wait(1, 0), *second] if fixed else [*second, Wait(1, 0)]
    return h.workload([*upload, *h.whole(0, 0), *ordered])


def buffer_reused_too_early(h: Halves, fixed: bool) -> Workload:
    """Memory goes to its next use while a kernel on another stream still has to read it."""
    first = [Do(h.up[0], 0), *_after(0, 0, 1), Do(h.gelu[0], 1), Do(h.down[0], 1)]
    return h.workload([*first, *_after(1, 1, 0, fixed), *h.whole(1, 0), *_after(2, 1, 0)], h.sharing_x())


PLANTED: dict[str, Callable[[Halves, bool], Workload]] = {
    "unordered read-back": unordered_read_back,
    "unordered upload": unordered_upload,
    "missing wait": missing_wait,
    "buffer reused too early": buffer_reused_too_early,
}
