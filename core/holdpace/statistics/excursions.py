"""Excursions: stretches in which a series jumped away from its level and then jumped back.

A lone one is a bug that was fixed, and says nothing about the series' noise. Those that recur are noise.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from holdpace.statistics.robust import MEDIAN_GAP_OF_NORMAL, NOISE_FLOOR, Floats, median, quantile

# A jump is a move between neighbouring points of this many times the scatter, and at least this far.
_JUMP_SCATTERS, _LEAST_JUMP = 7.0, 0.08
# A series with more jumps is simply noisy.
_MOST_JUMPS = 10
# An excursion recurs if another goes the same way, and at least this share as far.
_SIMILAR_HEIGHT = 0.5
# The level on either side of a jump is the median of up to this many points.
_SIDE = 9


class _Excursion(NamedTuple):
    """The points from `start` to before `end`, which lie `height` from the level before them."""

    start: int
    end: int
    height: float


def point_scatter(positions: Floats) -> Floats:
    """Each row's usual distance from one point to the next, as a deviation. Rare jumps do not inflate it."""
    gaps = quantile(np.abs(np.diff(positions, axis=1)), 0.5)
    scatter: Floats = np.hypot(gaps / MEDIAN_GAP_OF_NORMAL, NOISE_FLOOR)
    return scatter


def remove_lone_excursions(positions: Floats) -> Iterator[tuple[int, slice]]:
    """Move each lone excursion back to the level that it left, in place. Yields its row and its points.

    The points are moved, and not dropped, because they still show how the series scatters.
    """
    least = np.maximum(_JUMP_SCATTERS * point_scatter(positions), _LEAST_JUMP)
    jumps = np.abs(np.diff(positions, axis=1)) > least[:, None]
    counts = jumps.sum(axis=1)
    for row in np.flatnonzero((counts >= 2) & (counts <= _MOST_JUMPS)).tolist():
        own = positions[row]
        edges = [int(np.isnan(own).sum()), *(np.flatnonzero(jumps[row]) + 1).tolist(), len(own)]
        found = _find_excursions(own.tolist(), edges, float(least[row]))
        for excursion in found:
            if not any(_recurs_in(excursion, other) for other in found):
                moved = slice(excursion.start, excursion.end)
                own[moved] -= excursion.height
                yield row, moved


def _recurs_in(excursion: _Excursion, other: _Excursion) -> bool:
    """Whether `other` shows the same jump again: apart and the same way, or as a brief return within it."""
    is_apart = other.end < excursion.start or excursion.end < other.start
    ratio = other.height / excursion.height
    return (ratio if is_apart else -ratio) >= _SIMILAR_HEIGHT


def _find_excursions(positions: list[float], edges: list[int], least: float) -> list[_Excursion]:
    """Flatten each stretch between edges that lies above both neighbours or below both, shortest first."""

    def jump_at(edge: int) -> float:
        before, at, after = edges[edge - 1 : edge + 2]
        return median(positions[at : min(at + _SIDE, after)]) - median(
            positions[max(at - _SIDE, before) : at]
        )

    found: list[_Excursion] = []
    while True:
        jumps = [jump_at(edge) for edge in range(1, len(edges) - 1)]
        candidates = [
            _Excursion(start, end, out)
            for (start, end), (out, back) in zip(pairwise(edges[1:-1]), pairwise(jumps), strict=True)
            if out * back < 0 and min(abs(out), abs(back)) > least / 2
        ]
        if not candidates:
            return found
        start, end, height = shortest = min(candidates, key=lambda each: each.end - each.start)
        found.append(shortest)
        positions[start:end] = [position - height for position in positions[start:end]]
        edges.remove(start)
        if abs(jump_at(edges.index(end))) <= least:
            edges.remove(end)
