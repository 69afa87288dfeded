"""Finding drift: a slow movement of one series that no single commit is to blame for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from holdpace.statistics.changes import find_changes
from holdpace.statistics.judgement import relative_change, without_gaps
from holdpace.statistics.robust import Floats, median, t_limit, to_scale

# The series is cut into this many parts, whose medians are the samples. Spikes do not move them,
# and they are nearly independent even where neighbouring points are not.
_PARTS = 8
MIN_DRIFT_POINTS = 3 * _PARTS
# The chance, at each end, that the interval misses. It is small because every series is searched.
_TAIL = 0.001
# A machine ages by this much with no change in the code.
_LEAST_DRIFT = 0.01
# With the largest step taken out, this share of the movement must be left.
_LEAST_LEFT = 0.5


@dataclass(frozen=True, slots=True)
class Drift:
    """A slow movement over a whole series."""

    before: float
    after: float
    """The levels at the first and at the last point."""
    change: float | None
    low: float | None
    high: float | None
    """after / before - 1 and its interval, or None where `before` is zero or negative."""


def find_drift(values: Sequence[float | None]) -> Drift | None:
    """The movement from the first value to the last, if it is real and no single step explains it."""
    series = without_gaps("values", values)
    if len(series) < MIN_DRIFT_POINTS:
        return None
    positions, scale = to_scale(series)
    steps = [change.index for change in find_changes(series.tolist())]
    start, rise, width = _trend(positions)
    if abs(rise) <= max(width, _LEAST_DRIFT):
        return None
    for earlier, (split, later) in zip([0, *steps], pairwise([*steps, len(series)]), strict=False):
        levelled = positions.copy()
        levelled[split:] -= median(positions[split:later]) - median(positions[earlier:split])
        left = _trend(levelled)[1]
        if left / rise < _LEAST_LEFT and _is_abrupt(positions, split, rise):
            return None
    before, after = scale.value(start), scale.value(start + rise)
    change = relative_change(before, after)
    return Drift(before, after, change, *scale.interval(before, change, rise - width, rise + width))


def _is_abrupt(positions: Floats, split: int, rise: float) -> bool:
    """Whether the points beside a split show most of the rise. If not, a slope has passed for a step."""
    reach = len(positions) // _PARTS
    jump = median(positions[split : split + reach]) - median(positions[max(split - reach, 0) : split])
    return jump / rise > 1 - _LEAST_LEFT


def _trend(positions: Floats) -> tuple[float, float, float]:
    """Fit a straight line: where it starts, how far it rises, and half the interval of that rise."""
    parts = np.array_split(np.arange(len(positions)), _PARTS)
    times = np.array([part.mean() for part in parts]) / (len(positions) - 1)
    levels = np.array([median(positions[part]) for part in parts])
    centred = times - times.mean()
    rise = float(centred @ levels / (centred @ centred))
    misfit = levels - levels.mean() - rise * centred
    error = math.sqrt(misfit @ misfit / (_PARTS - 2) / (centred @ centred))
    return float(levels.mean() - rise * times.mean()), rise, t_limit(_TAIL, _PARTS - 2) * error
