"""Changes in words, such as "12.00% slower", for every report, message and page.

The figure is always the size of `head / base - 1`, the `change` of the JSON. So a time that goes from
100 ms to 125 ms is 25% slower, and a rate that goes from 100/s to 80/s is 20% slower.
"""

import math
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from holdpace.units import base_unit, direction_of

ABSENT = "\u2013"
Direction = Literal["higher", "lower"] | None
_NEGLIGIBLE = 1e-8


class _Words(NamedTuple):
    worse: str
    better: str


_GENERAL_WORDS = _Words("worse", "better")


def percent_text(fraction: float | None) -> str:
    """The size of a fraction, without its sign: `5.17%`. One too small for two decimals keeps a digit."""
    if fraction is None:
        return ABSENT
    if abs(fraction) < _NEGLIGIBLE:
        return "0.00%"
    percent = abs(fraction) * 100
    if percent >= 1e9:
        return f"{percent:.2e}%"
    return f"{percent:,.{max(2, -math.floor(math.log10(percent)))}f}%"


def change_text(change: float | None, unit: str | None, better: Direction) -> str:
    """A relative change of a metric: `5.17% slower`, `25.00% larger`, or `3.00% worse` in other units."""
    if change is None:
        return ABSENT
    if abs(change) < _NEGLIGIBLE:
        return "no change"
    return f"{percent_text(change)} {_word(change, unit, better)}"


def interval_text(low: float | None, high: float | None, unit: str | None, better: Direction) -> str:
    """The interval of a change, best end first if it holds zero: `1.20% faster to 0.80% slower`.

    Otherwise the smaller end is first: `4.10% to 6.20% slower`.
    """
    if low is None or high is None:
        return ABSENT
    if low <= -_NEGLIGIBLE and high >= _NEGLIGIBLE:
        ends = (high, low) if better == "higher" else (low, high)
        return " to ".join(change_text(end, unit, better) for end in ends)
    near, far = sorted((low, high), key=abs)
    if percent_text(near) == percent_text(far):
        return change_text(far, unit, better)
    return f"{percent_text(near)} to {change_text(far, unit, better)}"


def mean_change_text(gain: float, metrics: Iterable[tuple[str | None, Direction]]) -> str:
    """A geometric mean over metrics, each given as (unit, better). A `gain` of 0.1 is 1.1 times as good.

    If lower is better for all of them, the figure is that of their values, so that it agrees with the rows.
    """
    distinct = set(metrics)
    choices = {_words(unit, better) for unit, better in distinct}
    words = choices.pop() if len(choices) == 1 else _GENERAL_WORDS
    if abs(gain) < _NEGLIGIBLE:
        return "no change"
    size = gain
    if all(better == "lower" for _, better in distinct):
        size = 1 / max(1 + gain, sys.float_info.epsilon) - 1
    return f"{percent_text(size)} {words.better if gain > 0 else words.worse}"


def _word(change: float, unit: str | None, better: Direction) -> str:
    direction = "higher" if change > 0 else "lower"
    if better is None:
        return direction
    words = _words(unit, better)
    return words.better if direction == better else words.worse


@lru_cache(maxsize=256)
def _words(unit: str | None, better: Direction) -> _Words:
    """A time or a rate is a speed only in its usual direction: more seconds of uptime are not slower."""
    if not unit or not better:
        return _GENERAL_WORDS
    if usual := direction_of(unit):
        return _Words("slower", "faster") if usual == better else _GENERAL_WORDS
    if base_unit(unit)[0].partition("/")[0] == "B":
        return _Words("larger", "smaller") if better == "lower" else _Words("smaller", "larger")
    return _GENERAL_WORDS
