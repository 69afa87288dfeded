"""What a rule says about one row."""

import math
from dataclasses import dataclass
from typing import Literal

# As in holdpace.schema, whose import would cost these functions the start-up time of pydantic.
Better = Literal["higher", "lower"]
Outcome = Literal["regressed", "improved", "unchanged", "unsure"]
Rule = Literal["history", "pairs", "exact", "threshold"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Judgement:
    """Changes are fractions: 0.05 is 5%. They are None where the base is zero or negative."""

    outcome: Outcome
    remeasure: bool = False
    """Measure this row again. Until then its outcome is `unsure`."""
    base: float
    head: float
    change: float | None
    """head / base - 1"""
    low: float | None = None
    high: float | None = None
    """The interval of the change. It leaves out zero if the row regressed or improved."""
    detectable: float | None = None
    """The smallest change for the worse that this evidence could have flagged."""
    rule: Rule
    evidence: int
    """Points of history, or pairs."""


def relative_change(base: float, head: float) -> float | None:
    """None where a ratio says nothing: the base is zero or negative, or the ratio overflows."""
    if base <= 0:
        return None
    change = head / base - 1
    return change if math.isfinite(change * 100) else None


def moved(base: float, head: float, better: Better) -> Outcome:
    """The outcome of a change that is known to be real."""
    return "improved" if (head > base) == (better == "higher") else "regressed"


def surely_within(min_effect: float, low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and -min_effect < low <= high < min_effect


def reaches(min_effect: float, change: float | None) -> bool:
    """A change that no ratio describes reaches any size."""
    return change is None or abs(change) >= min_effect


def detectable(min_effect: float, limit: float | None) -> float | None:
    """From the change at which a rule begins to flag."""
    return None if limit is None else max(abs(limit), min_effect)
