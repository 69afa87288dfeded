"""What every clock reads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CallTimes:
    """One block of calls, in seconds a call."""

    device_time: float
    host_time: float
