"""The interface of a case that has a clock and a check of its own, and so needs no plan and no lanes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class CallTimes:
    """One block of calls, in seconds a call."""

    device_time: float
    host_time: float


class SelfTimed(ABC):
    """What an engine may load in place of a `Workload`. Its first call has been made."""

    first_iteration: float
    # The bytes moved and the floating-point operations of one call, where the user gave them.
    bytes: float | None
    flops: float | None
    # Whether the device time comes from the profiler. Both sides of a pair must agree: see `use_profiler`.
    profiled: bool = False
    # Whether it left something behind that could affect a later case, so its process should serve no other.
    spoils_process: bool = False

    @abstractmethod
    def prepare(self) -> None:
        """Choose the clock and warm up. Call it once, before any block, with the device otherwise idle."""

    @abstractmethod
    def use_profiler(self) -> None:
        """Time with the profiler from now on, because the other side of the pair has to."""

    @abstractmethod
    def time_block(self) -> CallTimes:
        """Time one block. It sets up the cache itself, so it needs no lead-in after another's turn."""

    @abstractmethod
    def check(self) -> list[str]:
        """Check the outputs, raise `CaseError` if they are wrong, and return remarks."""

    @abstractmethod
    def remarks(self) -> list[str]:
        """What to say of every sample, such as how it was timed."""

    @abstractmethod
    def close(self) -> None:
        """Give all its device memory back."""
