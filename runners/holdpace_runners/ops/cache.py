"""Keeping a call's inputs out of the cache, or in it."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch

# No cache evicts strictly the oldest line, so it takes more than its size to be sure.
_ROTATION_IN_CACHES = 3
_FLUSH_IN_CACHES = 2
# Warm inputs share the cache with the outputs, and with the values that they are restored from.
_WARM_SHARE = 1 / 4
_MOST_BYTES_OF_SETS = 2 << 30


@dataclass(frozen=True)
class Footprint:
    """The bytes that one call reads and writes, and the bytes that its set of tensors takes up."""

    touched: int
    held: int


@dataclass(frozen=True)
class Rotation:
    """A block of `calls` that take `sets` of inputs in turn, after a flush of the cache if `flush`."""

    calls: int
    sets: int
    flush: bool


def plan_rotation(calls: int, footprint: Footprint, cache_bytes: int, *, cold: bool, reuse: bool) -> Rotation:
    """Plan a block of about `calls`. Without `reuse`, each set serves one call.

    Cold, more than the cache holds is touched between two uses of a set: the other sets where there are
    enough of them, and otherwise the flush.
    """
    touched = max(footprint.touched, 1)
    if not cold:
        if reuse:
            return Rotation(calls, 1, flush=False)
        sets = max(1, min(calls, int(_WARM_SHARE * cache_bytes / max(footprint.held, touched))))
        return Rotation(sets, sets, flush=False)
    outgrowing = math.ceil(_ROTATION_IN_CACHES * cache_bytes / touched)
    most = max(1, min(calls, _MOST_BYTES_OF_SETS // max(footprint.held, 1)))
    if reuse and outgrowing <= most:
        return Rotation(calls // outgrowing * outgrowing, outgrowing, flush=False)
    sets = min(most, 2 * outgrowing)
    return Rotation(sets, sets, flush=True)


def calls_to_fill(seconds: float, seconds_each: float, most: int) -> int:
    """How many calls last `seconds`. It is a power of two, so that most processes come to the same number."""
    return min(most, 1 << max(0, math.ceil(math.log2(seconds / max(seconds_each, 1e-9)))))


@dataclass
class Cache:
    """The device's last cache level, and whether the case wants it cold."""

    device: torch.device
    nbytes: int
    cold: bool

    def plan(self, calls: int, footprint: Footprint, *, reuse: bool) -> Rotation:
        return plan_rotation(calls, footprint, self.nbytes, cold=self.cold, reuse=reuse)

    def flush(self) -> None:
        """Fill the cache with other data. It reads: written lines would be written back in the block."""
        self._filler.sum()

    @cached_property
    def _filler(self) -> torch.Tensor:
        return torch.ones(_FLUSH_IN_CACHES * self.nbytes // 4, dtype=torch.float32, device=self.device)
