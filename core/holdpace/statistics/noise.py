"""Learning a series' noise from its history. Rows are right-aligned: short ones start with NaN."""

from typing import NamedTuple

import numpy as np

from holdpace.statistics.robust import Floats, quantile, running_median

# Older points describe another machine and other code.
MAX_HISTORY = 100
# The quietest real series still wander by this much from one week to the next.
NOISE_FLOOR = 0.002
# Excursions of up to this many points are noise; longer ones are steps.
_REACH = 4
# Real noise has heavy tails, so it is read from the tail of the distances and not from their middle.
_TAIL = 0.9
# That quantile of the distances in normal noise with a deviation of 1.
_TAIL_OF_NORMAL = 1.6
# Few points tend to miss the tail: noise is raised by this many parts in their number.
_SHORT_HISTORY = 8.0
# Slow wander hides from a running median, but shows between points this far apart.
_WANDER_LAG = 6
# The median distance of two normal values.
_MEDIAN_GAP_OF_NORMAL = 0.954
# In a short history one step makes most of those distances, so wander is held to this many scatters.
_MOST_WANDER = 2.0


class Noise(NamedTuple):
    """What the history of each row shows."""

    deviation: Floats
    """Like the standard deviation of one measurement."""
    wander: Floats
    """From 1, where neighbouring points are unrelated, to 2, where the series moves in slow waves."""
    distances: Floats
    """Of each point from a running median, which a step does not inflate."""


def learn_noise(positions: Floats) -> Noise:
    absent = np.isnan(positions)
    points = positions.shape[1] - absent.sum(axis=1)
    first = positions[np.arange(len(positions)), -points]
    distances = positions - running_median(np.where(absent, first[:, None], positions), _REACH)
    scatter = quantile(np.abs(distances), _TAIL) / _TAIL_OF_NORMAL
    gaps = quantile(np.abs(positions[:, _WANDER_LAG:] - positions[:, :-_WANDER_LAG]), 0.5)
    wander = np.clip(gaps / _MEDIAN_GAP_OF_NORMAL / np.maximum(scatter, NOISE_FLOOR / 2), 1, _MOST_WANDER)
    return Noise(
        deviation=np.hypot(scatter * wander, NOISE_FLOOR) * (1 + _SHORT_HISTORY / points),
        wander=wander,
        distances=distances,
    )
