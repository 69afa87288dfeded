"""Whether a stretch of a series holds one step, and where."""

import math

import numpy as np

from holdpace.statistics.candidates import SPIKE, split_scores
from holdpace.statistics.robust import Floats, centred_ranks, median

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
