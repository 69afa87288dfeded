"""What a chart marks in a series: its steps and its noise band."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from holdpace.comparison.rows import SeriesKey
from holdpace.percentages import change_text
from holdpace.statistics import MAX_HISTORY, MIN_HISTORY, Change, find_changes
from holdpace.statistics.judgement import is_exact
from holdpace.statistics.robust import learn_noise, median, to_scale

_BAND_DEVIATIONS = 2
_LEVEL_REACH = 10
_NOISE_EVERY = 25


class SeriesStep(NamedTuple):
    """A lasting change of level in a series."""

    found: Change
    outcome: Literal["regressed", "improved"]
    text: str
    """The change in words, as in "12.00% slower"."""


def steps_of(values: Sequence[float], key: SeriesKey) -> list[SeriesStep]:
    """The steps in the values of the series `key`, oldest first."""
    steps = []
    for found in find_changes(values):
        improved = (found.after > found.before) == (key.better == "higher")
        outcome: Literal["regressed", "improved"] = "improved" if improved else "regressed"
        text = outcome if found.change is None else change_text(found.change, key.unit, key.better)
        steps.append(SeriesStep(found, outcome, text))
    return steps


def noise_band(values: Sequence[float], steps: Sequence[SeriesStep]) -> list[tuple[float, float]]:
    """For each point, the range that noise usually covers around the local level.

    Empty if the series has no noise, or too few points to tell.
    """
    series = np.array(values)
    if len(series) < MIN_HISTORY or is_exact(series[None])[0]:
        return []
    positions, scale = to_scale(series)
    width = min(MAX_HISTORY, len(series))
    starts = np.unique([*range(0, len(series) - width, _NOISE_EVERY), len(series) - width])
    learned = learn_noise(positions[starts[:, None] + np.arange(width)]).deviation
    reaches = _BAND_DEVIATIONS * np.interp(np.arange(len(series)), starts + width / 2, learned)
    levels = [
        median(positions[max(start, at - _LEVEL_REACH) : min(end, at + _LEVEL_REACH + 1)])
        for start, end in pairwise([0, *(step.found.index for step in steps), len(series)])
        for at in range(start, end)
    ]
    return [
        (scale.value(level - reach), scale.value(level + reach))
        for level, reach in zip(levels, reaches.tolist(), strict=True)
    ]
