"""Finding the steps in a series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holdpace.statistics.judgement import differs, is_exact, relative_change, with_gaps
from holdpace.statistics.robust import Floats, centred_ranks, median, running_median, to_scale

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
SPIKE = 3
_FEWEST_POINTS = 2 * SPIKE + 1


@dataclass(frozen=True, slots=True)
class Change:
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
    if is_exact(series[None])[0]:
        return _exact_steps(series)
    smooth = running_median(series, SPIKE)
    if differs(smooth, series).mean() <= _FEW_SPIKES and is_exact(smooth[None])[0]:
        return _lasting(to_scale(smooth)[0], _exact_steps(smooth))
    return _noisy_steps(series)


def _exact_steps(series: Floats) -> list[int]:
    """A lone first or last value may be a spike whose other side is not in view."""
    steps = np.flatnonzero(differs(series[1:], series[:-1])) + 1
    return [step for step in steps.tolist() if 1 < step < len(series) - 1]


def _noisy_steps(series: Floats) -> list[int]:
    if len(series) < _FEWEST_POINTS:
        return []
    positions, _ = to_scale(series)
    splits = candidates(positions)
    for _ in range(_MOST_ROUNDS):
        kept = _confirmed(positions, splits)
        if kept == splits:
            break
        splits = kept
    return without_slopes(positions, _lasting(positions, splits))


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
    score = least_score(len(positions))
    for split, following in zip(splits, [*splits[1:], len(positions)], strict=False):
        previous = kept[-1] if kept else 0
        if split <= previous:
            continue
        start, end = max(previous, split - _REACH), min(following, split + _REACH)
        best = start + locate(positions[start:end], split - start)
        stands = is_step(positions[start:end], best - start, score, end == len(positions))
        # A gentle slope shows only from afar.
        if stands and not is_slope(positions[previous:following], best - previous):
            kept.append(best)
    return kept


# Short windows part steps that are close; long ones see steps that are small.
_WINDOWS = (16, 32, 64, 128)
# Windows of one size start this many times in their length.
_OVERLAP = 4
# A generous bar: each candidate is tested again between its neighbours.
_CANDIDATE_SCORE = 3.0
# A jump of a running median by this many times the usual gap between neighbours is a candidate too.
_LEAST_JUMP = 4.0


def split_scores(values: Floats) -> Floats:
    """The rank-sum score, as a normal deviate, of a split after each point but the last."""
    ranks = centred_ranks(values)
    count = values.shape[-1]
    left = np.arange(1, count)
    spread = (ranks**2).sum(axis=-1, keepdims=True) * left * (count - left) / (count * (count - 1))
    scores: Floats = np.abs(np.cumsum(ranks, axis=-1)[..., :-1]) / np.sqrt(np.where(spread > 0, spread, 1))
    return scores


def candidates(positions: Floats) -> list[int]:
    count = len(positions)
    taken = np.zeros(count, bool)
    # Ranks cannot tell a huge step from a fair one, so they miss a level that is short.
    jumps = np.abs(np.diff(running_median(positions, SPIKE)))
    taken[1:] = jumps > _LEAST_JUMP * np.quantile(np.abs(np.diff(positions)), 0.5)
    found = []
    for size in {min(size, count) for size in _WINDOWS}:
        starts = np.unique(np.append(np.arange(0, count - size, max(size // _OVERLAP, 1)), count - size))
        scores = split_scores(sliding_window_view(positions, size)[starts])
        best, splits = scores.max(axis=1), starts + scores.argmax(axis=1) + 1
        for k in np.flatnonzero(best > _CANDIDATE_SCORE):
            found.append((-float(best[k]), int(starts[k]), size, int(splits[k])))
    for _, start, size, split in sorted(found):
        # A window that holds a step already owes its score to that one.
        if not taken[start + 1 : start + size].any():
            taken[split] = True
    indices: list[int] = np.flatnonzero(taken).tolist()
    return indices


# The rank-sum score that a step needs, as a normal deviate. It is the best of many splits,
# so it holds for a series of this many points and rises for a longer one.
_LEAST_SCORE, _USUAL_POINTS = 3.0, 50
_SCORE_GROWTH = 3.0
# A series holds many more short stretches than long ones, so a short level must score more.
_SHORT_LEVEL = 0.6
# A step of this many deviations needs no such score, if it parts the two levels cleanly.
_PLAIN_STEP = 8.0
# Machines wander by this much with no change in the code.
_LEAST_STEP = 0.006
# Cleanly: at most this share of the points lie further from their level than this share of the step.
_MOST_STRAYS, _STRAY = 0.05, 1 / 3
# The 80th percentile of distances from the median in normal noise with a deviation of 1.
_TAIL, _TAIL_OF_NORMAL = 0.8, 1.28
# Neighbours in a short stretch correlate by this much through chance alone.
_CHANCE_LIKENESS = 0.1
# Their correlation is capped, as the factor that it gives has no bound.
_MOST_LIKENESS = 0.9
# A rank score stops growing once the levels are apart, so between these sizes, in deviations, a step
# is gradually excused from that factor.
_EXCUSED = (3.0, 6.0)


def locate(stretch: Floats, guess: int) -> int:
    """The split that best parts the two levels on either side of `guess`."""
    before, after = median(stretch[:guess]), median(stretch[guess:])
    misfit = np.cumsum(np.abs(stretch - before) - np.abs(stretch - after))[:-1]
    best = np.flatnonzero(misfit <= misfit.min() + 1e-12) + 1
    return int(best[np.abs(best - guess).argmin()])


def least_score(points: int) -> float:
    return math.sqrt(_LEAST_SCORE**2 + _SCORE_GROWTH * math.log(max(points / _USUAL_POINTS, 1)))


def is_step(stretch: Floats, split: int, score: float, ends_series: bool) -> bool:
    # The newest level has had no time to outlast a spike, and its alert should not wait for long.
    if split <= SPIKE or len(stretch) - split < (SPIKE if ends_series else SPIKE + 1):
        return False
    before, after, residuals, noise = fit_step(stretch, split)
    size = abs(after - before)
    if size < _LEAST_STEP:
        return False
    if size > _PLAIN_STEP * noise and _parts_cleanly(residuals, split, size):
        return True
    score += _SHORT_LEVEL * math.log(max(_USUAL_POINTS / 2 / min(split, len(stretch) - split), 1))
    return bool(split_scores(stretch)[split - 1] > score * _wander(residuals, size, noise))


def fit_step(stretch: Floats, split: int) -> tuple[float, float, Floats, float]:
    """The two levels, each point's distance from its own, and the noise."""
    before, after = median(stretch[:split]), median(stretch[split:])
    residuals = np.concatenate([stretch[:split] - before, stretch[split:] - after])
    noise = float(np.sort(np.abs(residuals))[int(_TAIL * len(stretch))]) / _TAIL_OF_NORMAL
    return before, after, residuals, noise


def _parts_cleanly(residuals: Floats, split: int, size: float) -> bool:
    """The points around the split keep to their own levels, and few others stray as far as the step."""
    strays = np.abs(residuals) > _STRAY * size
    return not strays[split - SPIKE : split + SPIKE].any() and bool(strays.mean() < _MOST_STRAYS)


def _wander(residuals: Floats, size: float, noise: float) -> float:
    """By how much to raise the bar because neighbours are alike, and so count for less."""
    if size >= _EXCUSED[1] * noise:
        return 1.0
    ranks = centred_ranks(residuals)
    likeness = min(
        max(float(ranks[1:] @ ranks[:-1] / (ranks @ ranks)) - _CHANCE_LIKENESS, 0.0), _MOST_LIKENESS
    )
    return float(np.interp(size / noise, _EXCUSED, (math.sqrt((1 + likeness) / (1 - likeness)), 1)))


# A line must fit better than a step by this many variances to count as the better account.
_SLOPE_ADVANTAGE = 1.5
# A step on a slope must stand out from it by this many standard errors.
_BEYOND_SLOPE = 4.0
# Values are pulled in to this many deviations from the levels, so that spikes have little say.
_CLIP = 2.5
# A step of fewer deviations than this may be a piece of a slope.
_SMALL_STEP = 4.0
# A step that is free to choose its place gains about this many variances over a line by chance.
_CHANCE_GAIN = 4.0


def is_slope(stretch: Floats, split: int) -> bool:
    """A line explains the stretch better than the step does, and the step adds little to the line."""
    before, after, _, noise = fit_step(stretch, split)
    values = np.clip(stretch, min(before, after) - _CLIP * noise, max(before, after) + _CLIP * noise)
    values -= values.mean()
    count = len(values)
    time = np.arange(count) - (count - 1) / 2
    step = (np.arange(count) >= split) - (count - split) / count
    beyond_line = step - time * (step @ time) / (time @ time)
    by_line, by_step, added = ((values @ shape) ** 2 / (shape @ shape) for shape in (time, step, beyond_line))
    variance = max(values @ values - by_line - added, 0) / (count - 3)
    return bool(by_line - by_step > _SLOPE_ADVANTAGE * variance and added <= _BEYOND_SLOPE**2 * variance)


def without_slopes(positions: Floats, splits: list[int]) -> list[int]:
    """Leave out each flight of small steps in one direction that a line explains as well."""
    edges = [0, *splits, len(positions)]
    fits = [fit_step(positions[edges[k] : edges[k + 2]], split - edges[k]) for k, split in enumerate(splits)]
    ways = [
        np.sign(after - before) * (abs(after - before) < _SMALL_STEP * noise)
        for before, after, _, noise in fits
    ]
    kept = []
    for way, group in groupby(range(len(splits)), ways.__getitem__):
        flight = list(group)
        noise = max(fits[k][-1] for k in flight)
        if not way or len(flight) == 1 or _beats_line(positions, edges[flight[0] : flight[-1] + 3], noise):
            kept += [splits[k] for k in flight]
            continue
        # The flight may be one real step with chance ones beside it.
        start, end = edges[flight[0]], edges[flight[-1] + 2]
        largest = splits[max(flight, key=lambda k: abs(fits[k][1] - fits[k][0]))]
        if not is_slope(positions[start:end], largest - start):
            kept.append(largest)
    return kept


def _beats_line(positions: Floats, edges: list[int], noise: float) -> bool:
    parts = [positions[start:end] for start, end in pairwise(edges)]
    parts = [np.clip(part, median(part) - _CLIP * noise, median(part) + _CLIP * noise) for part in parts]
    values = np.concatenate(parts)
    time = np.arange(len(values)) - (len(values) - 1) / 2
    off_line = values.var() * len(values) - (values @ time) ** 2 / (time @ time)
    off_steps = sum(part.var() * len(part) for part in parts)
    return bool(off_line - off_steps > _CHANCE_GAIN * (len(parts) - 1) * noise**2)
