"""Checking arguments. Each error names its cause."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

from holdpace.statistics.robust import Floats


def check_better(better: object) -> None:
    if better not in ("higher", "lower"):
        raise ValueError(f"better must be 'higher' or 'lower', not {better!r}")


def check_fraction(name: str, value: object) -> None:
    if not isinstance(value, float | Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")


def _flat_array(name: str, values: Sequence[float | None] | Floats) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a list of numbers: {error}") from error
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat list of numbers")
    return array


def with_gaps(name: str, values: Sequence[float | None] | Floats) -> Floats:
    """The values as an array, with NaN for each gap."""
    array = _flat_array(name, values)
    if np.isinf(array).any():
        raise ValueError(f"{name} holds an infinite value")
    return array


def without_gaps(name: str, values: Sequence[float | None] | Floats) -> Floats:
    array = _flat_array(name, values)
    if np.count_nonzero(np.isfinite(array)) == len(array):
        return array
    return array[~np.isnan(with_gaps(name, array))]


def measured(name: str, values: Sequence[float]) -> list[float]:
    """Values that must all be there."""
    numbers: list[float] = _flat_array(name, values).tolist()
    if not numbers:
        raise ValueError(f"{name} holds no value")
    if not all(map(math.isfinite, numbers)):
        what = "an infinite value" if any(map(math.isinf, numbers)) else "a value that is not a number"
        raise ValueError(f"{name} holds {what}")
    return numbers
