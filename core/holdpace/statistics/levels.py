"""Steps that need no search, for a whole table at once. Rows are right-aligned: short ones start with NaN.

`find_changes` takes a level of a few points for noise, and needs six points before a step. So it would miss
a reverted commit that lands again, and a regression in a project's first week.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holdpace.statistics.noise import NOISE_FLOOR
from holdpace.statistics.robust import Bools, Floats, Ints, quantile
from holdpace.statistics.student import t_limit

# An edge parts this many points on each side, by a gap of this many deviations.
SIDE, _GAP = 3, 6.0
# Quantiles of the distances between neighbours, each with its value in normal noise with a deviation of 1.
# The tail sees a coarse timer's flicker. But in a short series it would see the steps themselves.
_BODY, _TAIL, _POINTS_FOR_TAIL = (0.75, 1.63), (0.9, 2.33), 50
# With fewer points the noise is too uncertain for a fixed gap.
_FEWEST_POINTS, _SHORT_HISTORY = 12, 8.0
_EARLY_SPLITS, _EARLY_POINTS = range(SIDE, 22), 24
# The share of new tables that may get a false edge at one look.
_EARLY_ERRORS = 0.001
# A slope passes the t test too, but it leaves no gap of this share of the step.
_SHARP = 1 / 3


def plain_edges(costs: Floats) -> Bools:
    """True at each first point of a new level, be it better or worse."""
    counts = (~np.isnan(costs)).sum(axis=1)
    edges = np.zeros(costs.shape, np.bool_)
    if costs.shape[1] < 2 * SIDE:
        return edges
    threes = sliding_window_view(costs, SIDE, axis=1)
    low, high = threes.min(axis=2), threes.max(axis=2)
    gaps = np.maximum(low[:, SIDE:] - high[:, :-SIDE], low[:, :-SIDE] - high[:, SIDE:])
    distances = np.abs(np.diff(costs))
    body, tail = (quantile(distances, share) / normal for share, normal in (_BODY, _TAIL))
    scatter = np.where(counts >= _POINTS_FOR_TAIL, tail, body)
    noise = np.hypot(scatter, NOISE_FLOOR) * (1 + _SHORT_HISTORY / counts.clip(1))
    edges[:, SIDE : 1 - SIDE] = gaps > np.where(counts >= _FEWEST_POINTS, _GAP * noise, np.inf)[:, None]
    for row, split in _early_edges(costs, counts):
        start = costs.shape[1] - counts[row]
        first, stretch = costs[row, start : start + _EARLY_POINTS], slice(start, start + _EARLY_POINTS)
        size = abs(first[split:].mean() - first[:split].mean())
        if gaps[row, start + split - SIDE] > _SHARP * size and not edges[row, stretch].any():
            edges[row, start + split] = True
    return edges


def without_steps(costs: Floats, edges: Bools) -> Floats:
    """Each point's distance from the mean of its level."""
    starts = edges.copy()
    starts[:, 0] = True
    level = np.cumsum(starts) - 1
    sums, counts = (np.bincount(level, each.ravel()) for each in (np.nan_to_num(costs), ~np.isnan(costs)))
    flat: Floats = costs - (sums / counts.clip(1))[level].reshape(costs.shape)
    return flat


def _early_edges(costs: Floats, counts: Ints) -> list[tuple[int, int]]:
    """Each row whose first points pass a t test as two levels, with the best split."""
    found: list[tuple[int, int]] = []
    sizes = counts.clip(max=_EARLY_POINTS)
    for size in np.unique(sizes[sizes >= 2 * SIDE]).tolist():
        rows = np.flatnonzero(sizes == size)
        first = np.take_along_axis(costs[rows], np.arange(size) - counts[rows, None], axis=1)
        splits = [split for split in _EARLY_SPLITS if split <= size - SIDE]
        scores = np.array([_t_scores(first[:, :split], first[:, split:]) for split in splits])
        stands = scores.max(axis=0) > t_limit(_EARLY_ERRORS / len(costs) / len(splits), size - 2)
        found += zip(
            rows[stands].tolist(), np.take(splits, scores.argmax(axis=0)[stands]).tolist(), strict=True
        )
    return found


def _t_scores(old: Floats, new: Floats) -> Floats:
    before, after = old.shape[1], new.shape[1]
    variance = (old.var(axis=1) * before + new.var(axis=1) * after) / (before + after - 2)
    error = np.sqrt(variance.clip(NOISE_FLOOR**2) * (1 / before + 1 / after))
    scores: Floats = np.abs(new.mean(axis=1) - old.mean(axis=1)) / error
    return scores
