"""The scale on which values are compared: one where a difference of 0.01 is about 1%."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from holdpace.statistics.robust import Floats, median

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


def place(values: Floats) -> tuple[Floats, Scale]:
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
