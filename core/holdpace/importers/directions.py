"""Which way is better, where a metric's unit or name settles it."""

import re
from functools import lru_cache

from holdpace.schema import Better
from holdpace.units import direction_of

LOWER = frozenset(
    ["time", "latency", "duration", "elapsed", "runtime", "memory", "ttft", "tpot", "itl", "cycles", "allocs"]
)
HIGHER = frozenset(
    [
        "throughput",
        "bandwidth",
        "speed",
        "speedup",
        "accuracy",
        "fps",
        "qps",
        "tps",
        "rps",
        "flops",
        "gflops",
        "tflops",
    ]
)
# More of these is not better, however fast they come.
_MISHAPS = frozenset(
    [
        "error",
        "errors",
        "failure",
        "failures",
        "miss",
        "misses",
        "faults",
        "drop",
        "dropped",
        "alloc",
        "allocation",
    ]
)
_SPARE = frozenset(["free", "available", "saved"])


@lru_cache(maxsize=1024)
def direction(name: str, unit: str) -> Better | None:
    """`unit` is a base unit."""
    top, _, bottom = unit.partition("/")
    words = set(re.findall("[a-z]+", f"{name} {unit}".lower()))
    # Letter case counts here: MS/s is megasamples, and H/s is hashes.
    of_unit = "higher" if bottom == "s" != top else direction_of(unit)
    if of_unit == "lower" or (top in ("B", "allocs") and bottom != "s" and not words & (HIGHER | _SPARE)):
        return "lower"
    if words & (_MISHAPS | _SPARE):
        return None
    if of_unit or (name.lower() == "rate" and not unit):
        return "higher"
    if unit == "%" or bool(words & LOWER) == bool(words & HIGHER):
        return "higher" if "accuracy" in words else None
    return "lower" if words & LOWER else "higher"
