"""A plan: steps of device work, each of which declares what it reads and writes.

A plan means what it would do if its steps ran one at a time, in the order in which they were added.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from holdpace_runners.devices.base import Dimensions, Kernel, Stream, View

Shape = int | Sequence[int]
# Called once for each prepared program, with the step's stream, reads and writes. Returns the work.
Bind = Callable[[Stream, list[View], list[View]], Callable[[], object]]


@dataclass(frozen=True, eq=False)
class Buffer:
    """One allocation of a plan. `Plan.pinned`, `Plan.buffer` and `Plan.scratch` describe the kinds."""

    name: str
    nbytes: int
    kind: Literal["pinned", "device", "scratch"]


@dataclass(frozen=True)
class Region:
    """A dense array within a buffer. Slicing it along its first axis gives a smaller one."""

    buffer: Buffer
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def stop(self) -> int:
        return self.start + self.nbytes

    def __getitem__(self, rows: slice) -> "Region":
        if not isinstance(rows, slice):
            raise TypeError(f"take rows of {self.buffer.name!r} with a slice, as in [0:1]")
        chosen = range(self.shape[0])[rows]
        if not chosen or chosen.step != 1:
            raise ValueError(f"a slice of {self.buffer.name!r} must be dense and not empty")
        start = self.start + chosen.start * (self.nbytes // self.shape[0])
        return Region(self.buffer, start, (len(chosen), *self.shape[1:]), self.dtype)


@dataclass(frozen=True, eq=False)
class Step:
    """One node of a plan, with the memory that it reads and writes."""

    name: str
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]


@dataclass(frozen=True, eq=False)
class Copy(Step):
    """A step that copies one region to another."""


@dataclass(frozen=True, eq=False)
class Launch(Step):
    """A step that launches a kernel."""

    kernel: Kernel
    grid: Dimensions
    block: Dimensions
    arguments: tuple[Region | np.generic, ...]


@dataclass(frozen=True, eq=False)
class Call(Step):
    """A step that calls into an engine."""

    bind: Bind


class Plan:
    """A graph of device work, built by allocating buffers and adding steps."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.steps: list[Step] = []

    def pinned(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Region:
        """Host memory. The host may write it before a launch, and read it after waiting."""
        return self._allocate(name, shape, dtype, "pinned")

    def buffer(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Region:
        """Device memory that starts as zeros and keeps its content from one launch to the next."""
        return self._allocate(name, shape, dtype, "device")

    def scratch(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Region:
        """Device memory for one launch only, which the planner may share with other scratch."""
        return self._allocate(name, shape, dtype, "scratch")

    def copy(self, target: Region, source: Region, *, name: str | None = None) -> Step:
        """Copy a region to another of the same size."""
        name = name or f"copy {source.buffer.name} to {target.buffer.name}"
        if target.nbytes != source.nbytes:
            raise ValueError(f"{name}: {source.nbytes:,} bytes do not fit {target.nbytes:,}")
        if target.buffer is source.buffer and target.start < source.stop and source.start < target.stop:
            raise ValueError(f"{name}: the source and the target overlap")
        if target.buffer.kind == source.buffer.kind == "pinned":
            raise ValueError(f"{name}: a copy within the host is not device work")
        return self._add(Copy(name, (source,), (target,)))

    def launch(
        self,
        kernel: Kernel,
        *arguments: Region | np.generic,
        grid: Shape,
        block: Shape,
        writes: Sequence[Region],
        reads: Sequence[Region] = (),
        name: str | None = None,
    ) -> Step:
        """Launch a kernel. It reads `reads`, and every region among its arguments that is not in `writes`."""
        for argument in arguments:
            if not isinstance(argument, Region | np.generic):
                raise TypeError(
                    f"{kernel.name}: give {argument!r} the kernel's own type, as in np.int32(...)"
                )
        reads = (*reads, *(value for value in arguments if isinstance(value, Region) and value not in writes))
        sizes = _dimensions(grid), _dimensions(block)
        return self._add(Launch(name or kernel.name, reads, tuple(writes), kernel, *sizes, arguments))

    def call(self, name: str, bind: Bind, *, reads: Sequence[Region], writes: Sequence[Region]) -> Step:
        """Call into an engine. `bind(stream, reads, writes)` runs once and returns the work to repeat."""
        return self._add(Call(name, tuple(reads), tuple(writes), bind))

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        return step

    def _allocate(
        self, name: str, shape: Shape, dtype: DTypeLike, kind: Literal["pinned", "device", "scratch"]
    ) -> Region:
        sizes, element = _positive_sizes(shape), np.dtype(dtype)
        self.buffers.append(Buffer(name, math.prod(sizes) * element.itemsize, kind))
        return Region(self.buffers[-1], 0, sizes, element)


def _positive_sizes(shape: Shape) -> tuple[int, ...]:
    sizes = tuple(map(int, shape)) if isinstance(shape, Sequence) else (int(shape),)
    if any(size < 1 for size in sizes):
        raise ValueError(f"every size must be at least 1, not {shape}")
    return sizes


def _dimensions(shape: Shape) -> Dimensions:
    sizes = _positive_sizes(shape)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"a grid or a block has 1 to 3 dimensions, not {shape}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z
