"""Which series of a table got worse. Pure functions of a matrix of series by commits.

The whole table is screened at once, and only the series that stand out are searched one by one. Every series
is looked at after every commit, so the bar is far above that of one search, and rises with their number.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holdpace.statistics import find_changes, find_drift
from holdpace.statistics.robust import (
    LOGARITHMS,
    NOISE_FLOOR,
    Bools,
    Floats,
    Ints,
    Scale,
    learn_noise,
    median,
    quantile,
    running_median,
    t_limit,
    to_scale,
)

# What these give on real histories is in docs/alerts.md.
_LOOKS = 20_000
_LEAST_STEP, _LEAST_DRIFT = 0.01, 0.03
# A machine wanders, so more points than this on a side make a step no surer.
_MOST_POINTS = 16
_FEWEST_POINTS, _FEWEST_FOR_DRIFT = 7, 40
_SCREENS, _SCREEN_SHARE = (3, 8, 16), 0.7
# A step of this many deviations leaves no uncertainty of its place.
_PLAIN, _MOST_DOUBT = 8.0, 8
_DRIFT_DEVIATIONS = 4.0
# Of a 99% interval, for a difference of medians.
_INTERVAL = 2.58 * 1.25
# A series that has come back this often from a level has a habit of it.
_HABIT = 3
_LEVEL_POINTS, _SUSPECT_POINTS = 10, 2


class Signal(NamedTuple):
    """The places are columns of the matrix."""

    row: int
    surely_good: int
    good: int
    bad: int
    surely_bad: int
    uncertainty: int
    before: float
    after: float
    low: float | None
    high: float | None
    points: int


class SeriesTable:
    def __init__(self, values: Floats, higher_is_better: list[bool]) -> None:
        # Gaps move to the front, so that each row ends with its newest point.
        self._columns: Ints = np.argsort(~np.isnan(values), axis=1, kind="stable")
        self._values = np.take_along_axis(values, self._columns, axis=1)
        self._counts = (~np.isnan(values)).sum(axis=1)
        self._signs = np.where(higher_is_better, -1.0, 1.0)
        self._scales: dict[int, Scale] = {}
        positions = np.log(np.where(self._values <= 0, 1, self._values))
        for row in np.flatnonzero((self._values <= 0).any(axis=1)).tolist():
            positions[row], self._scales[row] = to_scale(self._values[row])
        # Up is worse.
        self._costs = positions * self._signs[:, None]
        self._edges = plain_edges(self._costs)
        self._flat = without_steps(self._costs, self._edges)
        self._noise = np.full(len(values), np.inf)
        self._spikes = np.zeros(len(values))
        if (long_enough := self._counts >= _FEWEST_POINTS).any():
            noise = learn_noise(self._flat[long_enough])
            self._noise[long_enough] = noise.deviation
            self._spikes[long_enough] = np.nanmax(noise.distances[:, :-_SUSPECT_POINTS], axis=1)
        self._bar = math.sqrt(2 * math.log(_LOOKS * max(len(values), 1)))

    def steps(self) -> Iterator[Signal]:
        """For the worse, whether or not they have been undone since."""
        unexplained = set(self._screened())
        for row in sorted({*unexplained, *np.flatnonzero(self._edges.any(axis=1)).tolist()}):
            values, costs, noise = self._own(row)
            plain = np.flatnonzero(self._edges[row, -len(values) :]).tolist()
            found = [change.index for change in find_changes(values.tolist())] if row in unexplained else []
            faint = [split for split in found if all(abs(split - each) >= SIDE for each in plain)]
            edges = [0, *sorted(plain + faint), len(values)]
            for start, split, end in zip(edges, edges[1:], edges[2:], strict=False):
                old = slice(max(start, split - 2 * _MOST_POINTS), split)
                new = slice(split, min(end, split + 2 * _MOST_POINTS))
                level = median(costs[old])
                size = median(costs[new]) - level
                error = noise * math.sqrt(sum(1 / min(n, _MOST_POINTS) for n in (split - start, end - split)))
                if size >= max(_LEAST_STEP, self._bar * error) and not _is_habit(
                    (costs[:split] - level) / size, end - split
                ):
                    uncertainty = (
                        0
                        if size > _PLAIN * noise
                        else min(_MOST_DOUBT, 1 + math.ceil(16 * (noise / size) ** 2))
                    )
                    yield self._signal(row, old, new, uncertainty, _INTERVAL * error)

    def suspects(self) -> Iterator[Signal]:
        """The newest point or two stand out, beyond any earlier spike. It may be the start of a step."""
        if self._costs.shape[1] < _FEWEST_POINTS:
            return
        level = quantile(self._costs[:, -_LEVEL_POINTS - _SUSPECT_POINTS : -_SUSPECT_POINTS], 0.5)
        limit = level + np.maximum(self._bar * self._noise, self._spikes).clip(_LEAST_STEP)
        beyond = self._costs[:, -_SUSPECT_POINTS - 1 :] > limit[:, None]
        for row in np.flatnonzero(beyond[:, -1] & ~beyond[:, 0]).tolist():
            end = int(self._counts[row])
            split = end - 1 - int(beyond[row, -2])
            old = slice(max(0, split - _LEVEL_POINTS), split)
            yield self._signal(row, old, slice(split, end), 0, _INTERVAL * float(self._noise[row]))

    def drifts(self) -> Iterator[Signal]:
        """From the first point to the last, with no step to explain it."""
        if self._costs.shape[1] < _FEWEST_FOR_DRIFT:
            return
        edge = _FEWEST_FOR_DRIFT // 4
        starts = np.minimum(-self._counts, -edge)[:, None] + np.arange(edge)
        rise, between_steps = (
            quantile(each[:, -edge:], 0.5) - quantile(np.take_along_axis(each, starts, 1), 0.5)
            for each in (self._costs, self._flat)
        )
        far = rise > np.maximum(_LEAST_DRIFT, _DRIFT_DEVIATIONS * self._noise)
        far &= (self._edges.sum(axis=1) != 1) | (between_steps > rise / 4)
        for row in np.flatnonzero(far & (self._counts >= _FEWEST_FOR_DRIFT)).tolist():
            values, costs, _ = self._own(row)
            # No short stretch makes most of it. This is cheap, and spares the search most steps.
            smooth = running_median(costs, 3)
            if (smooth[3:] - smooth[:-3]).max() > rise[row] / 2:
                continue
            drift = find_drift(values.tolist())
            if not drift or drift.low is None or drift.high is None:
                continue
            if min(drift.low * self._signs[row], drift.high * self._signs[row]) > _LEAST_DRIFT:
                first, last = self._columns[row, [-len(values), -1]].tolist()
                yield Signal(
                    row,
                    first,
                    first,
                    last,
                    last,
                    0,
                    drift.before,
                    drift.after,
                    drift.low,
                    drift.high,
                    len(values),
                )

    def _screened(self) -> list[int]:
        """The rows that may hold a step besides their plain ones."""
        rows = np.flatnonzero(self._counts >= _FEWEST_POINTS)
        if not len(rows):
            return []
        costs, width = self._flat[rows], self._flat.shape[1]
        costs = costs - costs[np.arange(len(rows)), -self._counts[rows]][:, None]
        sums = np.pad(np.cumsum(running_median(np.nan_to_num(costs), 1), axis=1), ((0, 0), (1, 0)))
        splits, kept = np.arange(2, width - 1), np.zeros(len(rows), np.bool_)
        for reach in _SCREENS:
            old, new = np.minimum(splits, 2 * reach), np.minimum(width - splits, reach)
            at = sums[:, splits]
            rise = (sums[:, splits + new] - at) / new - (at - sums[:, splits - old]) / old
            error = np.sqrt(1 / np.minimum(old, _MOST_POINTS) + 1 / new)
            kept |= (rise / error).max(axis=1) > _SCREEN_SHARE * self._bar * self._noise[rows]
        screened: list[int] = rows[kept].tolist()
        return screened

    def _own(self, row: int) -> tuple[Floats, Floats, float]:
        own = slice(-int(self._counts[row]), None)
        return self._values[row, own], self._costs[row, own], float(self._noise[row])

    def _signal(self, row: int, old: slice, new: slice, uncertainty: int, width: float) -> Signal:
        values = self._own(row)[0]
        before, after = median(values[old]), median(values[new])
        scale = self._scales.get(row, LOGARITHMS)
        distance = scale.position(after) - scale.position(before)
        low, high = scale.interval(before, scale.change(before, distance), distance - width, distance + width)
        split = new.start
        at = [
            max(old.start, split - 1 - uncertainty),
            split - 1,
            split,
            min(new.stop - 1, split + uncertainty),
        ]
        first, good, bad, last = self._columns[row, -len(values) :][at].tolist()
        return Signal(row, first, good, bad, last, uncertainty, before, after, low, high, len(values) - split)


def _is_habit(earlier: Floats, lasted: int) -> bool:
    """A series that flips between two levels has not regressed each time. One that stays far longer has.

    `earlier` is 0 at the better level and 1 at the worse. Points halfway belong to neither.
    """
    if (earlier > 3 / 4).sum() < _HABIT:
        return False
    smooth = running_median(earlier, 1)
    is_worse = np.concatenate([[False], smooth[np.abs(smooth - 1 / 2) > 1 / 4] > 1 / 2, [False]])
    spells = np.diff(np.flatnonzero(np.diff(is_worse)))[::2]
    return len(spells) >= _HABIT and lasted <= 2 * min(int(spells.max()), _MOST_POINTS)


# An edge parts this many points on each side, by a gap of this many deviations.
SIDE, _GAP = 3, 6.0
# Quantiles of the distances between neighbours, each with its value in normal noise with a deviation of 1.
# The tail sees a coarse timer's flicker. But in a short series it would see the steps themselves.
_BODY, _TAIL, _POINTS_FOR_TAIL = (0.75, 1.63), (0.9, 2.33), 50
# With fewer points the noise is too uncertain for a fixed gap.
_POINTS_FOR_GAP, _SHORT_HISTORY = 12, 8.0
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
    edges[:, SIDE : 1 - SIDE] = gaps > np.where(counts >= _POINTS_FOR_GAP, _GAP * noise, np.inf)[:, None]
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
