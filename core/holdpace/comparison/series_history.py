"""A series' history as the history rule gets it: with points from other platforms scaled to this one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holdpace.statistics.robust import Floats, median

_POINTS_IN_A_LEVEL = 10
_FEWEST_POINTS_OF_ANOTHER_PLATFORM = 3


class Past(NamedTuple):
    """A series' values, oldest first, and the platform on which each was measured."""

    values: Floats
    platforms: Sequence[str]

    def followed_by(self, value: float, platform: str) -> "Past":
        return Past(np.concatenate((self.values, (value,))), [*self.platforms, platform])


NO_PAST = Past(np.empty(0), ())


def past_on(platform: str, past: Past) -> Floats:
    """The series' values as if all had been measured on `platform`. Empty if none was.

    Points from under another driver show the series' noise but not its level, so they are scaled.
    """
    if past.platforms.count(platform) == len(past.values):
        return past.values
    return np.array(_scaled_to(platform, list(zip(past.values.tolist(), past.platforms, strict=True))))


def _scaled_to(platform: str, points: list[tuple[float, str]]) -> list[float]:
    groups: dict[str, list[float]] = defaultdict(list)
    for value, name in points:
        groups[name].append(value)
    if platform not in groups:
        return []
    levels = {}
    for name, values in groups.items():
        level = median(values[-_POINTS_IN_A_LEVEL:])
        if level > 0 and (name == platform or len(values) >= _FEWEST_POINTS_OF_ANOTHER_PLATFORM):
            levels[name] = level
    if platform not in levels:
        return groups[platform]
    scaled = (
        value if name == platform else value / levels[name] * levels[platform]
        for value, name in points
        if name in levels
    )
    return [value for value in scaled if math.isfinite(value)]
