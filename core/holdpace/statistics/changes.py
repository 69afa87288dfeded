"""Finding the steps in one series.

Rank-sum tests in sliding windows propose candidates. Each is then tested between its neighbours, and kept if
it lasts and no slope explains it as well. A split is the index of the first point of a new level.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holdpace.statistics.judgement import differs, is_exact, relative_change, with_gaps
from holdpace.statistics.robust import Floats, centred_ranks, median, running_median, to_scale

# Excursions of up to this many points are spikes.
_SPIKE = 3
# A step is judged on at most this many points on each side. Further off, wander outweighs noise.
_REACH = 64
# Dropping a candidate widens the view of its neighbours. A few rounds settle that.
_MOST_ROUNDS = 6
# A machine has bad days: a level that is left again must have held for this many points.
_LASTING = 6
# A series is back where it was if less than this share of the excursion remains.
_BACK = 0.2
# A series with at most this share of spikes, such as commits that were reverted, may still be exact.
_FEW_SPIKES = 0.05
# Fewer points cannot hold two levels that both outlast a spike.
_FEWEST_POINTS = 2 * _SPIKE + 1


@dataclass(frozen=True, slots=True)
class Change:
    """A step in a series, from one level to another."""

    index: int
    """The first point of the new level. Gaps count."""
    before: float
    after: float
    change: float | None
    """after / before - 1, or None where `before` is zero or negative."""


def find_changes(values: Sequence[float | None]) -> list[Change]:
    """The steps in a series, oldest first. None and NaN are gaps. Spikes and slopes are not steps."""
    series = with_gaps("values", values)
    present = np.flatnonzero(~np.isnan(series))
    series = series[present]
    if len(series) < 2:
        return []
    splits = _steps(series)
    changes = []
    for start, split, end in zip([0, *splits], splits, [*splits[1:], len(series)], strict=False):
        before = median(series[max(start, split - _REACH) : split])
        after = median(series[split : min(end, split + _REACH)])
        changes.append(Change(int(present[split]), before, after, relative_change(before, after)))
    return changes


def _steps(series: Floats) -> list[int]:
    """The splits of a series without gaps."""
    if is_exact(series[None])[0]:
        return _exact_steps(series)
    smooth = running_median(series, _SPIKE)
    if differs(smooth, series).mean() <= _FEW_SPIKES and is_exact(smooth[None])[0]:
        return _lasting(to_scale(smooth)[0], _exact_steps(smooth))
    return _noisy_steps(series)


def _exact_steps(series: Floats) -> list[int]:
    """Every change of value, but for a lone first or last value, which may be a spike."""
    steps = np.flatnonzero(differs(series[1:], series[:-1])) + 1
    return [step for step in steps.tolist() if 1 < step < len(series) - 1]


def _noisy_steps(series: Floats) -> list[int]:
    if len(series) < _FEWEST_POINTS:
        return []
    positions, _ = to_scale(series)
    splits = _candidates(positions)
    for _ in range(_MOST_ROUNDS):
        kept = _confirmed(positions, splits)
        if kept == splits:
            break
        splits = kept
    return _without_slopes(positions, _lasting(positions, splits))


def _lasting(positions: Floats, splits: list[int]) -> list[int]:
    """Leave out brief levels that end where they began, and one whose beginning is not in view."""
    dropped = {split for split in splits if split < _LASTING}
    for earlier, start, end, later in zip(
        [0, *splits], splits, splits[1:], [*splits[2:], None], strict=False
    ):
        if end - start < _LASTING and start not in dropped:
            before, after = positions[earlier:start][-_REACH:], positions[end:later][:_REACH]
            level = median(before)
            if abs(median(after) - level) < _BACK * abs(median(positions[start:end]) - level):
                dropped |= {start, end}
    return [split for split in splits if split not in dropped]


def _confirmed(positions: Floats, splits: list[int]) -> list[int]:
    """Test each split between its neighbours, and move it to where it fits best."""
    kept: list[int] = []
    score = _least_score(len(positions))
    for split, following in zip(splits, [*splits[1:], len(positions)], strict=False):
        previous = kept[-1] if kept else 0
        if split <= previous:
            continue
        start, end = max(previous, split - _REACH), min(following, split + _REACH)
        best = start + _best_split(positions[start:end], split - start)
        is_step = _is_step(positions[start:end], best - start, score, end == len(positions))
        # A gentle slope shows only from afar.
        if is_step and not _is_slope(positions[previous:following], best - previous):
            kept.append(best)
    return kept


# Candidates, found in time that grows only with the length of the series

# Short windows part steps that are close; long ones see steps that are small.
_WINDOWS = (16, 32, 64, 128)
# Windows of one size start this many times in their length.
_OVERLAP = 4
# A generous bar: each candidate is tested again between its neighbours.
_CANDIDATE_SCORE = 3.0
# A jump of a running median by this many times the usual gap between neighbours is a candidate too.
_LEAST_JUMP = 4.0


def _split_scores(values: Floats) -> Floats:
    """The rank-sum score, as a normal deviate, of a split after each point but the last."""
    ranks = centred_ranks(values)
    count = values.shape[-1]
    left = np.arange(1, count)
    spread = (ranks**2).sum(axis=-1, keepdims=True) * left * (count - left) / (count * (count - 1))
    scores: Floats = np.abs(np.cumsum(ranks, axis=-1)[..., :-1]) / np.sqrt(np.where(spread > 0, spread, 1))
    return scores


def _candidates(positions: Floats) -> list[int]:
    """The splits at which the series may have stepped."""
    count = len(positions)
    taken = np.zeros(count, bool)
    # Ranks cannot tell a huge step from a fair one, so they miss a level that is short.
    jumps = np.abs(np.diff(running_median(positions, _SPIKE)))
    taken[1:] = jumps > _LEAST_JUMP * np.quantile(np.abs(np.diff(positions)), 0.5)
    found = []
    for size in {min(size, count) for size in _WINDOWS}:
        starts = np.unique(np.append(np.arange(0, count - size, max(size // _OVERLAP, 1)), count - size))
        scores = _split_scores(sliding_window_view(positions, size)[starts])
        best, splits = scores.max(axis=1), starts + scores.argmax(axis=1) + 1
        for k in np.flatnonzero(best > _CANDIDATE_SCORE):
            found.append((-float(best[k]), int(starts[k]), size, int(splits[k])))
    for _, start, size, split in sorted(found):
        # A window that holds a step already owes its score to that one.
        if not taken[start + 1 : start + size].any():
            taken[split] = True
    indices: list[int] = np.flatnonzero(taken).tolist()
    return indices


# Whether a stretch of a series holds one step, and where

# The rank-sum score that a step needs, as a normal deviate. It is the best of many splits,
# so it holds for a series of this many points and rises for a longer one.
_LEAST_SCORE, _USUAL_POINTS = 3.0, 50
_SCORE_GROWTH = 3.0
# A series holds many more short stretches than long ones, so a short level must score more.
_SHORT_LEVEL = 0.6
# A step of this many deviations needs no such score, if it parts the two levels cleanly.
_OBVIOUS_STEP = 8.0
# Machines wander by this much with no change in the code.
_LEAST_STEP = 0.006
# Cleanly: at most this share of the points lie further from their level than this share of the step.
_MOST_STRAYS, _STRAY = 0.05, 1 / 3
# The 80th percentile of distances from the median in normal noise with a deviation of 1.
_TAIL, _TAIL_OF_NORMAL = 0.8, 1.28
# Neighbours in a short stretch correlate by this much through chance alone.
_CHANCE_CORRELATION = 0.1
# Their correlation is capped, as the factor that it gives has no bound.
_MOST_CORRELATION = 0.9
# A rank score stops growing once the levels are apart, so between these sizes, in deviations, a step
# is gradually exempt from that factor.
_EXEMPT_SIZES = (3.0, 6.0)


def _best_split(stretch: Floats, guess: int) -> int:
    """The split that best parts the two levels on either side of `guess`."""
    before, after = median(stretch[:guess]), median(stretch[guess:])
    misfit = np.cumsum(np.abs(stretch - before) - np.abs(stretch - after))[:-1]
    best = np.flatnonzero(misfit <= misfit.min() + 1e-12) + 1
    return int(best[np.abs(best - guess).argmin()])


def _least_score(points: int) -> float:
    """The rank-sum score that a step needs in a series of this length."""
    return math.sqrt(_LEAST_SCORE**2 + _SCORE_GROWTH * math.log(max(points / _USUAL_POINTS, 1)))


def _is_step(stretch: Floats, split: int, score: float, ends_series: bool) -> bool:
    """Whether the stretch steps at `split`: obviously, or by a rank-sum test that needs `score`."""
    # The newest level has had no time to outlast a spike, and its alert should not wait for long.
    if split <= _SPIKE or len(stretch) - split < (_SPIKE if ends_series else _SPIKE + 1):
        return False
    before, after, residuals, noise = _fit_step(stretch, split)
    size = abs(after - before)
    if size < _LEAST_STEP:
        return False
    if size > _OBVIOUS_STEP * noise and _parts_cleanly(residuals, split, size):
        return True
    score += _SHORT_LEVEL * math.log(max(_USUAL_POINTS / 2 / min(split, len(stretch) - split), 1))
    return bool(_split_scores(stretch)[split - 1] > score * _correlation_factor(residuals, size, noise))


def _fit_step(stretch: Floats, split: int) -> tuple[float, float, Floats, float]:
    """Fit a step at `split`: the two levels, each point's distance from its own, and the noise."""
    before, after = median(stretch[:split]), median(stretch[split:])
    residuals = np.concatenate([stretch[:split] - before, stretch[split:] - after])
    noise = float(np.sort(np.abs(residuals))[int(_TAIL * len(stretch))]) / _TAIL_OF_NORMAL
    return before, after, residuals, noise


def _parts_cleanly(residuals: Floats, split: int, size: float) -> bool:
    """Whether the points around the split keep to their own levels, and few others stray far."""
    strays = np.abs(residuals) > _STRAY * size
    return not strays[split - _SPIKE : split + _SPIKE].any() and bool(strays.mean() < _MOST_STRAYS)


def _correlation_factor(residuals: Floats, size: float, noise: float) -> float:
    """By how much to raise the bar because neighbouring points are correlated, and so count for less."""
    if size >= _EXEMPT_SIZES[1] * noise:
        return 1.0
    ranks = centred_ranks(residuals)
    measured = float(ranks[1:] @ ranks[:-1] / (ranks @ ranks))
    correlation = min(max(measured - _CHANCE_CORRELATION, 0.0), _MOST_CORRELATION)
    factor = math.sqrt((1 + correlation) / (1 - correlation))
    return float(np.interp(size / noise, _EXEMPT_SIZES, (factor, 1)))


# Telling steps from a slope, whose earlier and later parts differ too

# A line must fit better than a step by this many variances to count as the better account.
_SLOPE_ADVANTAGE = 1.5
# A step on a slope must stand out from it by this many standard errors.
_BEYOND_SLOPE = 4.0
# Values are pulled in to this many deviations from the levels, so that spikes have little say.
_CLIP = 2.5
# A step of fewer deviations than this may be a piece of a slope.
_SMALL_STEP = 4.0
# A step that is free to lie anywhere gains about this many variances over a line by chance.
_CHANCE_GAIN = 4.0


def _is_slope(stretch: Floats, split: int) -> bool:
    """Whether a line explains the stretch better than the step does, and the step adds little to the line."""
    before, after, _, noise = _fit_step(stretch, split)
    values = np.clip(stretch, min(before, after) - _CLIP * noise, max(before, after) + _CLIP * noise)
    values -= values.mean()
    count = len(values)
    time = np.arange(count) - (count - 1) / 2
    step = np.where(np.arange(count) >= split, 1.0, 0.0) - (count - split) / count
    beyond_line = step - time * (step @ time) / (time @ time)
    by_line, by_step, added = ((values @ shape) ** 2 / (shape @ shape) for shape in (time, step, beyond_line))
    variance = max(values @ values - by_line - added, 0) / (count - 3)
    return bool(by_line - by_step > _SLOPE_ADVANTAGE * variance and added <= _BEYOND_SLOPE**2 * variance)


def _without_slopes(positions: Floats, splits: list[int]) -> list[int]:
    """Leave out each staircase of small steps in one direction that a line explains as well."""
    edges = [0, *splits, len(positions)]
    fits = [_fit_step(positions[edges[k] : edges[k + 2]], split - edges[k]) for k, split in enumerate(splits)]
    # The direction of each small step, and 0 for a large one.
    directions = [
        np.sign(after - before) if abs(after - before) < _SMALL_STEP * noise else 0
        for before, after, _, noise in fits
    ]
    kept = []
    for direction, group in groupby(range(len(splits)), lambda k: directions[k]):
        staircase = list(group)
        noise = max(fits[k][-1] for k in staircase)
        own_edges = edges[staircase[0] : staircase[-1] + 3]
        if direction == 0 or len(staircase) == 1 or _beats_line(positions, own_edges, noise):
            kept += [splits[k] for k in staircase]
            continue
        # The staircase may be one real step with chance ones beside it.
        start, end = own_edges[0], own_edges[-1]
        largest = splits[max(staircase, key=lambda k: abs(fits[k][1] - fits[k][0]))]
        if not _is_slope(positions[start:end], largest - start):
            kept.append(largest)
    return kept


def _beats_line(positions: Floats, edges: list[int], noise: float) -> bool:
    """Whether levels between these edges fit clearly better than one line."""
    parts = [positions[start:end] for start, end in pairwise(edges)]
    parts = [np.clip(part, median(part) - _CLIP * noise, median(part) + _CLIP * noise) for part in parts]
    values = np.concatenate(parts)
    time = np.arange(len(values)) - (len(values) - 1) / 2
    off_line = values.var() * len(values) - (values @ time) ** 2 / (time @ time)
    off_steps = sum(part.var() * len(part) for part in parts)
    return bool(off_line - off_steps > _CHANCE_GAIN * (len(parts) - 1) * noise**2)
