"""Whether a stretch of a series holds one step, and where."""

import math

import numpy as np

from holdpace.statistics.candidates import SPIKE, split_scores
from holdpace.statistics.robust import Floats, centred_ranks, median

# The rank-sum score that a step needs, as a normal deviate. It is the best of many splits.
_LEAST_SCORE = 3.9
# A step of this many deviations needs no such score, if it parts the two levels cleanly.
_PLAIN_STEP = 8.0
# Machines wander by this much with no change in the code.
_LEAST_STEP = 0.005
# A straight line must fit better by this many variances before a step counts as a slope.
_SLOPE_ADVANTAGE = 4.0
# Values are pulled in to this many deviations from the levels, so that spikes have little say.
_CLIP = 2.5
# The 80th percentile of distances from the median in normal noise with a deviation of 1.
_TAIL, _TAIL_OF_NORMAL = 0.8, 1.28
_CORR = 1.0


def locate(stretch: Floats, guess: int) -> int:
    """The split that best parts the two levels on either side of `guess`."""
    before, after = median(stretch[:guess]), median(stretch[guess:])
    misfit = np.cumsum(np.abs(stretch - before) - np.abs(stretch - after))[:-1]
    best = np.flatnonzero(misfit <= misfit.min() + 1e-12) + 1
    return int(best[np.abs(best - guess).argmin()])


def is_step(stretch: Floats, split: int, ends_series: bool) -> bool:
    left, right = stretch[:split], stretch[split:]
    # The newest level has had no time to outlast a spike, and its alert should not wait for long.
    if len(left) <= SPIKE or len(right) < (SPIKE if ends_series else SPIKE + 1):
        return False
    before, after = median(left), median(right)
    size = abs(after - before)
    if size < _LEAST_STEP:
        return False
    residuals = np.concatenate([left - before, right - after])
    distances = np.sort(np.abs(residuals))
    noise = float(distances[int(_TAIL * len(distances))]) / _TAIL_OF_NORMAL
    if size > _PLAIN_STEP * noise and _parts_cleanly(residuals, split, size):
        return True
    if split_scores(stretch)[split - 1] < _LEAST_SCORE * _wander(residuals, size / max(noise, size / 100)):
        return False
    reach = _CLIP * noise
    return not _is_slope(np.clip(stretch, min(before, after) - reach, max(before, after) + reach), split)


def _parts_cleanly(residuals: Floats, split: int, size: float) -> bool:
    """The points around the split keep to their own levels, and few others stray as far as the step."""
    strays = np.abs(residuals) > size / 3
    return not strays[split - SPIKE : split + SPIKE].any() and strays.mean() < 0.05


def _wander(residuals: Floats, size: float) -> float:
    """By how much to raise the bar because neighbours are alike, and so count for less."""
    ranks = centred_ranks(residuals)
    spread = float(ranks @ ranks)
    likeness = min(max(float(ranks[1:] @ ranks[:-1]) / spread, 0.0), 0.9) if spread else 0.0
    factor = math.sqrt((1 + _CORR * likeness) / (1 - _CORR * likeness))
    # A rank score stops growing once the levels are apart, so a large step is excused.
    return 1 + (factor - 1) * min(1.0, max(0.0, (6 - size) / 3))


def _is_slope(values: Floats, split: int) -> bool:
    """A line explains the stretch better than the step does, and the step adds little to the line."""
    count = len(values)
    time = np.arange(count) - (count - 1) / 2
    step = (np.arange(count) >= split) - (count - split) / count
    values = values - values.mean()
    by_line, by_step = (values @ time) ** 2 / (time @ time), (values @ step) ** 2 / (step @ step)
    beyond_line = step - time * (step @ time) / (time @ time)
    added = (values @ beyond_line) ** 2 / (beyond_line @ beyond_line)
    variance = max(values @ values - by_line - added, 0) / (count - 3)
    return bool(by_line - by_step > _SLOPE_ADVANTAGE * variance and added < _LEAST_SCORE**2 * variance)
