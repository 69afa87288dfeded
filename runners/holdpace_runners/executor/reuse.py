"""Sharing memory between scratch buffers, without adding a wait."""

from collections.abc import Iterable

import numpy as np

from holdpace_runners.executor.accesses import Clock
from holdpace_runners.executor.plan import Buffer, Step


def share_scratch(steps: Iterable[tuple[Step, int, int, Clock]], streams: int) -> dict[Buffer, Buffer]:
    """Map scratch buffers to the larger ones whose memory they can share.

    Each step comes with its stream, its number and all that ends before it starts. A buffer reuses memory
    only when every use by the previous buffer ends before every use of its own. Being later in the plan is
    not enough: another stream may still be working on the memory.
    """
    first_use: dict[Buffer, Clock] = {}
    last_use: dict[Buffer, Clock] = {}
    for step, stream, number, before in steps:
        for buffer in (region.buffer for region in step.reads + step.writes):
            if buffer.kind == "scratch":
                first_use[buffer] = np.minimum(first_use.get(buffer, before), before)
                last_use.setdefault(buffer, np.zeros(streams, np.int32))[stream] = number

    sharers: list[list[Buffer]] = []
    free_after = np.zeros((streams, len(first_use)), np.int32)
    sizes = np.zeros(len(first_use), np.int64)
    for buffer, start in first_use.items():
        free = np.flatnonzero((free_after[:, : len(sharers)] <= start[:, None]).all(axis=0))
        if len(free):
            block = int(free[np.abs(sizes[free] - buffer.nbytes).argmin()])
        else:
            block = len(sharers)
            sharers.append([])
        sharers[block].append(buffer)
        free_after[:, block], sizes[block] = last_use[buffer], max(sizes[block], buffer.nbytes)

    homes: dict[Buffer, Buffer] = {}
    for sharing in sharers:
        largest = max(sharing, key=lambda buffer: buffer.nbytes)
        homes.update((buffer, largest) for buffer in sharing if buffer is not largest)
    return homes
