"""Where a series stands at its last point. Rows are right-aligned: short ones start with NaN."""

from dataclasses import dataclass

import numpy as np

from holdpace.statistics.noise import Noise
from holdpace.statistics.robust import Floats, Ints, quantile

# The level is the median of this many points: enough to be steady, and few enough to be recent.
_LEVEL_POINTS = 10
# How far, in units of noise, the last 1, 2, 3 or more points must all lie to be a new level.
_NEW_LEVEL = np.array([10.0, 5.0, 3.0, 2.5, 2.0, 2.0, 2.0, 2.0, 2.0])
# One or two such points must also dwarf every earlier spike by this factor.
_BEYOND_SPIKES = 2.0
# A last point this many units of noise from the level is no longer ordinary.
PLAINLY_AWAY = 3.5
# The last points may be a new level that nothing confirms yet. Each table leads from how far out they
# lie to how far out the base may then be, in units of noise: a little is noise, and much is a step,
# whose true height may be more than so few points show.
_DOUBT_OF_ONE = ((1.5, 2.5, PLAINLY_AWAY), (0.0, 1.0, 4.5))
_DOUBT_OF_THREE = ((0.5, 2.0, 3.0), (0.0, 1.5, 3.5))
# A level from n points is unsure by this much noise over the root of n.
_LEVEL_ERROR = 2.2
# A level that the series has not reached for this many points is a habit no longer.
_HABIT_POINTS = 50


@dataclass(frozen=True)
class Baselines:
    """One entry a row."""

    level: Floats
    doubt_up: Floats
    doubt_down: Floats
    """How far from the level the base itself may lie."""
    points: Ints
    """How many of the last points the level is the median of."""


def last_points(rows: Floats, points: Ints) -> Floats:
    """Those of each row's level, with NaN before them."""
    return np.where(np.arange(_LEVEL_POINTS, 0, -1) <= points[:, None], rows[:, -_LEVEL_POINTS:], np.nan)


def baselines(positions: Floats, noise: Noise) -> Baselines:
    points = _points_at_level(positions, noise)
    level = quantile(last_points(positions, points), 0.5)
    last = (positions[:, -1] - level) / noise.deviation
    lately = np.where(points >= 3, np.sort(positions[:, -3:], axis=1)[:, 1] - level, 0) / noise.deviation
    unsteady = _LEVEL_ERROR * (points**-0.5 - _LEVEL_POINTS**-0.5)
    up, down = (
        np.maximum.reduce(
            [unsteady, _doubt(way * last, *_DOUBT_OF_ONE), _doubt(way * lately, *_DOUBT_OF_THREE)]
        )
        for way in (1, -1)
    )
    return Baselines(level, up * noise.deviation, down * noise.deviation, points)


def _doubt(distance: Floats, distances: tuple[float, ...], doubts: tuple[float, ...]) -> Floats:
    doubt: Floats = np.interp(distance, distances, doubts) + np.maximum(distance - distances[-1], 0)
    return doubt


def _points_at_level(positions: Floats, noise: Noise) -> Ints:
    """The points since a recent step, or the usual number where there was none."""
    rows, tails = len(positions), len(_NEW_LEVEL)
    windows = np.lib.stride_tricks.sliding_window_view(positions, _LEVEL_POINTS, axis=1)
    earlier = windows[:, -2 : -2 - tails : -1]
    before = quantile(earlier.reshape(-1, _LEVEL_POINTS), 0.5).reshape(rows, tails)
    newest_first = positions[:, : -1 - tails : -1]
    least, most = np.minimum.accumulate(newest_first, axis=1), np.maximum.accumulate(newest_first, axis=1)
    gap = np.maximum(least - before, before - most)
    needed = _NEW_LEVEL * noise.deviation[:, None]
    spikes = np.fmax.reduce(np.abs(noise.distances), axis=1)
    needed[:, :2] = np.maximum(needed[:, :2], _BEYOND_SPIKES * spikes[:, None])
    # A tail is one level only if it is narrower than the step that leads to it.
    stepped = (gap > needed) & (most - least < gap)
    longest = tails - np.argmax(stepped[:, ::-1], axis=1)
    return np.where(stepped.any(axis=1), longest, _LEVEL_POINTS)


def habitual_height(positions: Floats, usual: Floats, length: int) -> Floats:
    """The highest that each row has twice stayed for `length` points, with a return to `usual` between.

    This is the other level of a two-level series. A level that was left only once is no habit.
    """
    positions = positions[:, -_HABIT_POINTS:]
    held = positions[:, length - 1 :]
    for back in range(1, length):
        held = np.minimum(held, positions[:, length - 1 - back : -back])
    held = np.where(np.isnan(held), -np.inf, held)
    visit = np.cumsum(positions <= usual[:, None], axis=1)[:, length - 1 :]
    highest_visit = visit[np.arange(len(held)), held.argmax(axis=1)]
    height: Floats = np.where(visit == highest_visit[:, None], -np.inf, held).max(axis=1)
    return height
