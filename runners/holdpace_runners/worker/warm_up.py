"""The rule for when a process has warmed up. It is given numbers, so it needs no device and no clock."""

import math
from dataclasses import dataclass, field

# Steady means: this many blocks in a row, none faster than the best before them by this much.
_STEADY_BLOCKS = 3
_MIN_SPEED_UP = 0.02
# In a brief warm-up, fewer blocks do if they last this long together.
_STEADY_SECONDS = 0.15
# Until the speed is known, a block may be at most this many times as long as the last.
_MAX_GROWTH = 10


@dataclass
class WarmUp:
    """Sizes blocks to last `block_seconds`, until they stop getting faster or the budget is spent.

    A block is always a multiple of `min_iterations`.
    """

    block_seconds: float
    budget_seconds: float
    min_iterations: int
    brief: bool = False
    block_iterations: int = field(init=False)
    _spent: float = 0.0
    _times: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.block_iterations = self.min_iterations

    def add(self, seconds: float) -> None:
        """Take the time of a block of `block_iterations`, and size the next."""
        self._spent += seconds
        each = max(seconds, 1e-9) / self.block_iterations
        # A block much shorter than asked for is too short to show that clocks and caches have settled.
        if seconds >= self.block_seconds / 2:
            self._times.append(each)
        wanted = min(math.ceil(self.block_seconds / each), self.block_iterations * _MAX_GROWTH)
        self.block_iterations = math.ceil(wanted / self.min_iterations) * self.min_iterations

    @property
    def steady(self) -> bool:
        blocks = _STEADY_BLOCKS
        if self.brief and self._times:
            blocks = min(blocks, math.ceil(_STEADY_SECONDS / (self._times[-1] * self.block_iterations)))
        earlier, latest = self._times[:-blocks], self._times[-blocks:]
        return bool(earlier) and min(latest) >= min(earlier) * (1 - _MIN_SPEED_UP)

    @property
    def finished(self) -> bool:
        return self.steady or (self._spent >= self.budget_seconds and len(self._times) > _STEADY_BLOCKS)
