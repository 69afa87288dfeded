"""The rule for when a sample has enough timed blocks. It is given numbers, so it needs no clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import stdev

from holdpace.statistics.robust import median
from holdpace_runners.suite.cases import SuiteCase

# A sample is exact enough once its standard error is this small,
_FINE_ERROR = 0.002
# or this share of the deviation between samples, which more blocks cannot lower.
_SHARE_OF_DEVIATION = 0.4
# Fewer blocks cannot show their own scatter.
_BLOCKS_FOR_SCATTER = 6
_MAX_BLOCKS = 16
_MAX_SECONDS = 0.5
# The median distance from the median, in normal noise with a deviation of 1.
_MEDIAN_DISTANCE = 0.6745


@dataclass
class BlockRule:
    """Says how long the samples of one case are timed, if the suite does not.

    A block's value is the logarithm of its time, or in a pair of the ratio of the two sides' times. Only
    their scatter decides, never their level, so stopping early favours no outcome.
    """

    _earlier_samples: list[float] = field(default_factory=list)

    def is_enough(self, values: Sequence[float]) -> bool:
        if len(values) < _BLOCKS_FOR_SCATTER:
            return False
        between = stdev(self._earlier_samples) if len(self._earlier_samples) > 1 else 0
        middle = median(values)
        deviation = median(abs(value - middle) for value in values) / _MEDIAN_DISTANCE
        error = deviation / math.sqrt(len(values))
        return len(values) >= _MAX_BLOCKS or error <= max(_FINE_ERROR, _SHARE_OF_DEVIATION * between)

    def add_sample(self, values: Sequence[float]) -> None:
        self._earlier_samples.append(median(values))


def seconds_to_time(case: SuiteCase) -> float:
    """How long a sample is timed if the suite says so, or else how long at most."""
    return case.seconds if case.fixed_seconds else _MAX_SECONDS


def logarithm(seconds: float) -> float:
    """The logarithm of a time, which a device's clock may have rounded to zero."""
    return math.log(max(seconds, 1e-12))
