"""Which steps have touched which bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from holdpace_runners.executor.plan import Buffer, Region, Step

# For each stream, the number of a step on it; 0 is none. Later steps have higher numbers, so a
# clock can also say "all of each stream up to here".
Clock = NDArray[np.int32]
_WRITTEN, _TOUCHED = 0, 1


class Accesses:
    """The latest step of each stream that read or wrote each byte range.

    Each buffer is cut at the edges of all its regions, so that a region is a range of pieces.
    """

    def __init__(
        self, steps: Iterable[Step], streams: int, home: Callable[[Buffer], Buffer] = lambda buffer: buffer
    ) -> None:
        self._home, self._streams = home, streams
        edges: dict[Buffer, set[int]] = defaultdict(set)
        for step in steps:
            for region in step.reads + step.writes:
                edges[home(region.buffer)].update((region.start, region.stop))
        self._piece_at = {
            buffer: {edge: piece for piece, edge in enumerate(sorted(found))}
            for buffer, found in edges.items()
        }
        self._latest = {
            buffer: np.zeros((2, streams, len(found)), np.int32) for buffer, found in edges.items()
        }

    def conflicts(self, step: Step) -> Clock:
        """The latest step on each stream that must end before `step` may start."""
        latest = np.zeros(self._streams, np.int32)
        for kind, regions in ((_WRITTEN, step.reads), (_TOUCHED, step.writes)):
            for region in regions:
                np.maximum(latest, self._pieces(region)[kind].max(axis=1), out=latest)
        return latest

    def is_written(self, region: Region) -> bool:
        """Whether earlier steps have written every byte of the region."""
        return bool(self._pieces(region)[_WRITTEN].any(axis=0).all())

    def add(self, step: Step, stream: int, number: int) -> None:
        for region in step.reads:
            self._pieces(region)[_TOUCHED, stream] = number
        for region in step.writes:
            self._pieces(region)[:, stream] = number

    def _pieces(self, region: Region) -> NDArray[np.int32]:
        home = self._home(region.buffer)
        piece_at = self._piece_at[home]
        return self._latest[home][:, :, piece_at[region.start] : piece_at[region.stop]]
