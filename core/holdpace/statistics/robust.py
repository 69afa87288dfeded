"""Order statistics along the last axis. NaN marks an absent value, so that ragged rows share an array."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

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


def median(values: Iterable[float] | Floats) -> float:
    """Of a short array with no gaps. It never overflows, and equal values give that very value."""
    ordered = np.sort(values) if isinstance(values, np.ndarray) else sorted(values)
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


# From here on the series in 1 / degrees is good to four digits, even for a tail of 1e-10.
_MANY_DEGREES = 60
_HALVINGS = 50


def normal_limit(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


@lru_cache(maxsize=4096)
def t_limit(tail: float, degrees: int) -> float:
    """The value that t exceeds with probability `tail`, which is below a half."""
    if degrees >= _MANY_DEGREES:
        z = normal_limit(tail)
        terms = (
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        )
        return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
    low, high = 0.0, math.pi / 2
    for _ in range(_HALVINGS):
        angle = (low + high) / 2
        low, high = (angle, high) if _tail(angle, degrees) > tail else (low, angle)
    return math.sqrt(degrees) * math.tan(high)


def _tail(angle: float, degrees: int) -> float:
    """The probability beyond t = sqrt(degrees) * tan(angle): a finite sum for whole degrees."""
    odd, cosine = degrees % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * total
    return (1 - ((angle + inside) * 2 / math.pi if odd else inside)) / 2


# Further than any noise reaches, and near enough that its square and its exponential are finite.
_FAR = 700.0
# The same for multiples of a unit.
_MOST_UNITS = 1e100


@dataclass(frozen=True, slots=True)
class Scale:
    """Logarithms where the values are positive. Otherwise multiples of `unit`."""

    unit: float | None = None

    def position(self, value: float) -> float:
        if self.unit is None:
            return math.log(value) if value > 0 else -3 * _FAR
        return max(-_MOST_UNITS, min(value / self.unit, _MOST_UNITS))

    def value(self, position: float) -> float:
        if self.unit is None:
            return math.exp(min(position, math.log(sys.float_info.max)))
        return max(-sys.float_info.max, min(position * self.unit, sys.float_info.max))

    def shifted(self, value: float, distance: float) -> float:
        return self.value(self.position(value) + distance) if distance else value

    def change(self, base: float, distance: float) -> float | None:
        """The relative change that lies `distance` from the value `base`, if there is one."""
        if base <= 0:
            return None
        if self.unit is None:
            return math.expm1(distance) if distance < _FAR else None
        change = distance * (self.unit / base)
        return change if math.isfinite(change * 100) else None

    def interval(
        self, base: float, change: float | None, low: float, high: float
    ) -> tuple[float, float] | tuple[None, None]:
        """Two distances as relative changes, which hold `change` whatever the rounding."""
        start, end = self.change(base, low), self.change(base, high)
        if change is None or start is None or end is None:
            return None, None
        return min(start, change), max(end, change)


LOGARITHMS = Scale()


def to_scale(values: Floats) -> tuple[Floats, Scale]:
    """The scale that suits these values, and their positions on it. NaN stays NaN."""
    if not (values <= 0).any():
        return np.log(values), LOGARITHMS
    unit = unit_of(values)
    return values / unit, Scale(unit)


def unit_of(values: Floats) -> float:
    """The usual size of the values that are not zero."""
    sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    return max(median(sizes), float(sizes.max()) / _MOST_UNITS) if len(sizes) else 1.0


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
