"""Excursions: stretches in which a series jumped away from its level and then jumped back.

A lone one is a bug that was fixed, and says nothing about the series' noise. Those that recur are noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from holdpace.statistics.robust import MEDIAN_GAP_OF_NORMAL, NOISE_FLOOR, Floats, Ints, median, quantile

# A jump is a move between neighbouring points of this many times the scatter, and at least this far.
_JUMP_SCATTERS, _LEAST_JUMP = 7.0, 0.08
# A series with more jumps is simply noisy.
_MOST_JUMPS = 10
# An excursion recurs if another goes the same way, and at least this share as far.
_SIMILAR_HEIGHT = 0.5
# The level on either side of a jump is the median of up to this many points.
_SIDE = 9


class _Excursion(NamedTuple):
    points: list[int]
    height: float
    """Its distance from the level before it."""


@dataclass
class _Stretch:
    """Points with no jump between them, once the excursions among them are left out."""

    points: list[int]
    first: float
    last: float
    """The levels at which it begins and ends."""


def point_scatter(positions: Floats) -> Floats:
    """Each row's usual distance from one point to the next, as a deviation. Rare jumps do not inflate it."""
    gaps = quantile(np.abs(np.diff(positions, axis=1)), 0.5)
    scatter: Floats = np.hypot(gaps / MEDIAN_GAP_OF_NORMAL, NOISE_FLOOR)
    return scatter


def remove_lone_excursions(positions: Floats, scatter: Floats) -> Iterator[tuple[int, Ints]]:
    """Move each lone excursion back to the level that it left, in place. Yields its row and its points.

    The points are moved, and not dropped, because they still show how the series scatters.
    """
    least = np.maximum(_JUMP_SCATTERS * scatter, _LEAST_JUMP)
    jumps = np.abs(np.diff(positions, axis=1)) > least[:, None]
    counts = jumps.sum(axis=1)
    for row in np.flatnonzero((counts >= 2) & (counts <= _MOST_JUMPS)).tolist():
        own = positions[row]
        edges = [int(np.isnan(own).sum()), *(np.flatnonzero(jumps[row]) + 1).tolist(), len(own)]
        found = _find_excursions(own.tolist(), edges, float(least[row]))
        for excursion in found:
            if not any(_recurs_in(excursion, other) for other in found):
                moved = np.array(excursion.points)
                own[moved] -= excursion.height
                yield row, moved


def _recurs_in(excursion: _Excursion, other: _Excursion) -> bool:
    """Whether `other` is a separate excursion of the same kind. A stage within one is not separate."""
    is_apart = other.points[-1] + 1 < excursion.points[0] or excursion.points[-1] + 1 < other.points[0]
    return is_apart and other.height / excursion.height >= _SIMILAR_HEIGHT


def _find_excursions(positions: list[float], edges: list[int], least: float) -> list[_Excursion]:
    """Take out, shortest first, each stretch that lies above both its neighbours or below both."""

    def stretch_of(points: list[int]) -> _Stretch:
        ends = points[:_SIDE], points[-_SIDE:]
        return _Stretch(points, *(median([positions[at] for at in end]) for end in ends))

    def stands_out(at: int) -> bool:
        out, back = stretches[at].first - stretches[at - 1].last, stretches[at].last - stretches[at + 1].first
        return min(out, back) > least / 2 or max(out, back) < -least / 2

    stretches = [stretch_of(list(range(start, end))) for start, end in pairwise(edges)]
    found = []
    while candidates := [at for at in range(1, len(stretches) - 1) if stands_out(at)]:
        at = min(candidates, key=lambda at: len(stretches[at].points))
        before, own, after = stretches[at - 1 : at + 2]
        found.append(_Excursion(own.points, own.first - before.last))
        rejoins = abs(after.first - before.last) <= least
        stretches[at - 1 : at + 2] = (
            [stretch_of(before.points + after.points)] if rejoins else [before, after]
        )
    return found
