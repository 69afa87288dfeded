"""The geometry of sparklines and interval bars. The templates draw them as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

from holdpace.comparison import Row

# A series that stays within this share of its size must not fill the height, or noise would look like news.
_LEAST_SPAN = 0.1
_REACHES = (0.05, 0.1, 0.25, 0.5, 1.0)


class Spark(NamedTuple):
    """Paths in a box of 100 by 100."""

    line: str
    last: str


class Bar(NamedTuple):
    """Places from -100 to 100. A value past the scale stands at its end."""

    estimate: float
    beyond: bool
    span: tuple[float, float] | None
    unseeable: float


def spark(values: Sequence[float]) -> Spark:
    size = max(map(abs, values)) or 1.0
    low, high = min(values) / size, max(values) / size
    middle, span, last = (low + high) / 2, max(high - low, _LEAST_SPAN), len(values) - 1
    points = [
        f"{100 * at / last if last else 100:.3g} {50 - 100 * (value / size - middle) / span:.0f}"
        for at, value in enumerate(values)
    ]
    return Spark(f"M{' '.join(points)}", f"M{points[-1]}h0")


def reach_of(rows: Sequence[Row]) -> float:
    """The change at either end of the bars. A noisy row that did not move must not shrink the others."""
    moved = [row for row in rows if row.outcome != "unchanged"] or rows
    widest = max((abs(end) for row in moved for end in (row.change, row.low, row.high) if end), default=0)
    return next((reach for reach in _REACHES if widest <= reach), _REACHES[-1])


def bar(row: Row, reach: float) -> Bar | None:
    def place(change: float) -> float:
        return round(100 * max(-1.0, min(change / reach, 1.0)), 1)

    if row.change is None:
        return None
    span = None if row.low is None or row.high is None else (place(row.low), place(row.high))
    return Bar(place(row.change), abs(row.change) > reach, span, abs(place(row.detectable or 0)))
