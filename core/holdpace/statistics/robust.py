"""Order statistics along the last axis. NaN marks an absent value, so that ragged rows share an array."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]


def quantile(values: Floats, share: float) -> Floats:
    """Of each row of a matrix. numpy's nanquantile loops over rows in Python, a hundred times slower."""
    ordered = np.sort(values, axis=1)
    at = share * np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    rows, below = np.arange(len(ordered)), at.astype(np.intp)
    low, high = ordered[rows, below], ordered[rows, np.ceil(at).astype(np.intp)]
    between: Floats = low + (high - low) * (at - below)
    return between


def median(values: Floats) -> float:
    """Of a short array with no gaps. It never overflows, and equal values give that very value."""
    ordered = np.sort(values)
    low, high = float(ordered[(len(ordered) - 1) // 2]), float(ordered[len(ordered) // 2])
    return low if low == high else low / 2 + high / 2


def medians(values: Floats) -> Floats:
    """`median`, of each row of a matrix."""
    ordered = np.sort(values, axis=1)
    rows, counts = np.arange(len(ordered)), np.count_nonzero(~np.isnan(ordered), axis=1)
    low, high = ordered[rows, (counts - 1) // 2], ordered[rows, counts // 2]
    middles: Floats = np.where(low == high, low, low / 2 + high / 2)
    return middles


def running_median(values: Floats, reach: int) -> Floats:
    """Removes excursions of up to `reach` points and keeps steps sharp, even at the ends. Takes no NaN."""
    first, last = np.repeat(values[..., :1], reach, axis=-1), np.repeat(values[..., -1:], reach, axis=-1)
    padded = np.concatenate([first, values, last], axis=-1)
    # All windows are bubble-sorted at once, as far as their middle: sorting each takes several times longer.
    rest = [padded[..., start : start + values.shape[-1]] for start in range(2 * reach + 1)]
    for _ in range(reach + 1):
        largest = rest.pop()
        for at, other in enumerate(rest):
            rest[at], largest = np.minimum(other, largest), np.maximum(other, largest)
    return largest


def centred_ranks(values: Floats) -> Floats:
    """Ranks that sum to zero along the last axis. Ties share their mean rank. Takes no NaN."""
    count = values.shape[-1]
    ties_rising = np.argsort(np.argsort(values, axis=-1, kind="stable"), axis=-1)
    ties_falling = np.argsort(np.argsort(values[..., ::-1], axis=-1, kind="stable"), axis=-1)[..., ::-1]
    ranks: Floats = (ties_rising + ties_falling - (count - 1)) / 2
    return ranks
