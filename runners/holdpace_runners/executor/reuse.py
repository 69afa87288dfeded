"""Sharing memory between scratch buffers, without adding a wait."""

from collections.abc import Iterable

import numpy as np

from holdpace_runners.executor.accesses import Clock
from holdpace_runners.executor.plan import Buffer, Step


def share_scratch(steps: Iterable[tuple[Step, int, int, Clock]], streams: int) -> dict[Buffer, Buffer]:
    """Each step comes with its stream, its number and all that ends before it starts.

    A buffer moves in only when every use of the last one ends before every use of its own. Being later
    in the plan is not enough: another stream may still be at work on the memory.
    """
    born: dict[Buffer, Clock] = {}
    died: dict[Buffer, Clock] = {}
    for step, stream, number, before in steps:
        for buffer in (region.buffer for region in step.reads + step.writes):
            if buffer.kind == "scratch":
                born[buffer] = np.minimum(born.get(buffer, before), before)
                died.setdefault(buffer, np.zeros(streams, np.int32))[stream] = number

    tenants: list[list[Buffer]] = []
    free_after = np.zeros((streams, len(born)), np.int32)
    sizes = np.zeros(len(born), np.int64)
    for buffer, birth in born.items():
        free = np.flatnonzero((free_after[:, : len(tenants)] <= birth[:, None]).all(axis=0))
        if len(free):
            block = int(free[np.abs(sizes[free] - buffer.nbytes).argmin()])
        else:
            block = len(tenants)
            tenants.append([])
        tenants[block].append(buffer)
        free_after[:, block], sizes[block] = died[buffer], max(sizes[block], buffer.nbytes)

    homes: dict[Buffer, Buffer] = {}
    for sharing in tenants:
        largest = max(sharing, key=lambda buffer: buffer.nbytes)
        homes.update((buffer, largest) for buffer in sharing if buffer is not largest)
    return homes
