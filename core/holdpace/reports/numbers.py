"""Numbers as reports show them."""

import math

from holdpace.units import readable_unit

ABSENT = "\u2013"


def number_text(value: float | None) -> str:
    """`6,592.64`; a small number keeps four significant digits."""
    if value is None:
        return ABSENT
    size = abs(value)
    if size == 0:
        return "0.00"
    if not 1e-6 <= size < 1e15:
        return f"{value:.3e}"
    return f"{value:,.{max(2, 3 - math.floor(math.log10(size)))}f}"


def percent_text(change: float | None) -> str:
    """`-5.17%`; a change too small for two decimals keeps its first digit."""
    if change is None:
        return ABSENT
    percent = change * 100
    size = abs(percent)
    if size < 1e-6:
        return "0.00%"
    if size >= 1e9:
        return f"{percent:+.2e}%"
    return f"{percent:+,.{max(2, -math.floor(math.log10(size)))}f}%"


def points_text(difference: float | None) -> str:
    """A difference of two percentages: `-1.25 points`."""
    return percent_text(None if difference is None else difference / 100).replace("%", " points")


def size_text(change: float | None) -> str:
    return percent_text(change).removeprefix("+")


def interval_text(low: float | None, high: float | None) -> str:
    return ABSENT if low is None or high is None else f"{percent_text(low)} to {percent_text(high)}"


def in_one_unit(unit: str, *values: float | None) -> tuple[str, list[str]]:
    """Values that stand side by side, in the one unit that reads best for the largest."""
    shown, size = readable_unit(unit, max((abs(value) for value in values if value), default=0))
    return shown, [number_text(None if value is None else value / size) for value in values]
