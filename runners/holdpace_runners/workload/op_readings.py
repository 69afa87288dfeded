"""The metrics of an operator, from its blocks."""

from collections.abc import Sequence

from holdpace.schema import Better
from holdpace.statistics.robust import median
from holdpace_runners.workload.self_timed import CallTimes

# The value, its unit, which way is better, the blocks' values, and whether it is gated.
OpReading = tuple[float, str, Better, list[float] | None, bool]


def op_readings(
    blocks: Sequence[CallTimes], *, bytes: float | None, flops: float | None, profiled: bool
) -> dict[str, OpReading]:
    """One sample's readings by metric. `profiled` marks the clock, so that unlike clocks are not compared."""
    device_times = [block.device_time for block in blocks]
    device_time = median(device_times)
    readings: dict[str, OpReading] = {
        "device_time": (device_time, "s", "lower", device_times, True),
        "host_time": (median(block.host_time for block in blocks), "s", "lower", None, False),
    }
    if bytes:
        readings["bandwidth"] = (bytes / device_time, "B/s", "higher", None, False)
    if flops:
        readings["compute"] = (flops / device_time / 1e12, "TFLOP/s", "higher", None, False)
    if profiled:
        readings["profiled"] = (1.0, "", "lower", None, False)
    return readings
