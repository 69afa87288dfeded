"""A series' history as the history rule gets it: with points from other platforms scaled to this one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holdpace.statistics.robust import Floats, median

_POINTS_IN_A_LEVEL = 10
_FEWEST_POINTS_OF_ANOTHER_PLATFORM = 3
# A series is usual if it has this many of the last points before the base.
_USUAL_POINTS, _LAST_POINTS = 2, 3
# On a busy branch, a slow shard or platform may be this many commits behind the others.
LONGEST_LAG = 5


class Past(NamedTuple):
    """A series' values, oldest first, and the platform of each. NaN is a gap, so that series line up."""

    values: Floats
    platforms: Sequence[str]
    gated: bool = True
    """What its newest point says."""

    @property
    def last(self) -> float:
        """Its newest value."""
        return float(self.values[~np.isnan(self.values)][-1])

    @property
    def is_expected(self) -> bool:
        """Whether a head that has no value is missing one, as most of the last commits have one."""
        return self.gated and bool(np.isfinite(self.values[-_LAST_POINTS:]).sum() >= _USUAL_POINTS)

    def followed_by(self, value: float, platform: str) -> "Past":
        return Past(self.values_then(value), [*self.platforms, platform])

    def values_then(self, value: float) -> Floats:
        """A copy of its values, with one more."""
        values = np.empty(len(self.values) + 1)
        values[:-1], values[-1] = self.values, value
        return values


NO_PAST = Past(np.empty(0), ())


def past_on(platform: str, past: Past) -> Floats:
    """The series' values as if all had been measured on `platform`. Only gaps if none was.

    Points from under another driver show the series' noise but not its level, so they are scaled.
    """
    if past.platforms.count(platform) == len(past.values):
        return past.values
    groups: dict[str, list[float]] = defaultdict(list)
    for value, name in zip(past.values.tolist(), past.platforms, strict=True):
        if not math.isnan(value):
            groups[name].append(value)
    factors = {platform: 1.0}
    if platform in groups and (own := median(groups.pop(platform)[-_POINTS_IN_A_LEVEL:])) > 0:
        for name, values in groups.items():
            level = median(values[-_POINTS_IN_A_LEVEL:])
            if level > 0 and len(values) >= _FEWEST_POINTS_OF_ANOTHER_PLATFORM:
                factors[name] = own / level
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = past.values * [factors.get(name, math.nan) for name in past.platforms]
    return np.where(np.isfinite(scaled), scaled, np.nan)
