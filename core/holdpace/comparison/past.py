"""A series' past, as it bears on a head that runs on one platform."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from holdpace.comparison.combining import median

_POINTS_IN_A_LEVEL = 10
_FEWEST_POINTS_OF_ANOTHER_PLATFORM = 3


class PastPoint(NamedTuple):
    value: float
    platform: str


def past_on(platform: str, points: Sequence[PastPoint]) -> list[float]:
    """Points from under another driver show the series' noise, and not its level.

    So they are scaled to this platform's level. With no point on this platform, nothing is known.
    """
    groups: dict[str, list[float]] = defaultdict(list)
    for point in points:
        groups[point.platform].append(point.value)
    if platform not in groups or len(groups) == 1:
        return groups[platform]
    levels = {
        name: level
        for name, values in groups.items()
        if (level := median(values[-_POINTS_IN_A_LEVEL:])) > 0
        and (name == platform or len(values) >= _FEWEST_POINTS_OF_ANOTHER_PLATFORM)
    }
    if platform not in levels:
        return groups[platform]
    scaled = (
        value if name == platform else value / levels[name] * levels[platform]
        for value, name in points
        if name in levels
    )
    return [value for value in scaled if abs(value) < float("inf")]
