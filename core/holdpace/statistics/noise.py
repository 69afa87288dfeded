"""Learning a series' noise from its history. Rows are right-aligned: short ones start with NaN."""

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
_SHORT_HISTORY = 4.0
# Slow wander hides from a running median, but shows between points this far apart.
_WANDER_LAG = 6
# The median distance of two normal values.
_MEDIAN_GAP_OF_NORMAL = 0.954
_WANDER = 1.0


def residuals(positions: Floats) -> Floats:
    """Distances from a running median, which a step does not inflate."""
    absent = np.isnan(positions)
    first = positions[np.arange(len(positions)), absent.sum(axis=1)]
    return positions - running_median(np.where(absent, first[:, None], positions), _REACH)


def noise_of(positions: Floats, distances: Floats) -> Floats:
    """Like a standard deviation of one measurement, for each row."""
    scatter = quantile(np.abs(distances), _TAIL) / _TAIL_OF_NORMAL
    gaps = np.abs(positions[:, _WANDER_LAG:] - positions[:, :-_WANDER_LAG])
    # In a short history one step makes most of the gaps, so wander may at most double the noise.
    wander = np.minimum(_WANDER * quantile(gaps, 0.5) / _MEDIAN_GAP_OF_NORMAL, 2 * scatter)
    points = np.count_nonzero(~np.isnan(positions), axis=1)
    noise: Floats = np.hypot(np.fmax(scatter, wander), NOISE_FLOOR) * (1 + _SHORT_HISTORY / points)
    return noise
