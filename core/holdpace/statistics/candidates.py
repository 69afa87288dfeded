"""Places where a series may have stepped, found in time that grows with its length alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holdpace.statistics.robust import Floats, centred_ranks, running_median

# Short windows part steps that are close; long ones see steps that are small.
_WINDOWS = (16, 32, 64, 128)
# Windows of one size start this many times in their length.
_OVERLAP = 4
# A generous bar: each candidate is tested again between its neighbours.
_LEAST_SCORE = 3.0
# A jump of a running median by this many times the usual gap between neighbours is a candidate too.
_LEAST_JUMP = 4.0
# Excursions of up to this many points are spikes.
SPIKE = 3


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
        for k in np.flatnonzero(best > _LEAST_SCORE):
            found.append((-float(best[k]), int(starts[k]), size, int(splits[k])))
    for _, start, size, split in sorted(found):
        # A window that holds a step already owes its score to that one.
        if not taken[start + 1 : start + size].any():
            taken[split] = True
    indices: list[int] = np.flatnonzero(taken).tolist()
    return indices
