"""The rule for when nothing is known about noise: a fixed threshold."""

import math

from holdpace.comparison.table import Outcome
from holdpace.schema import Better

THRESHOLD = 0.03
RULE = (
    f"With no knowledge of noise, a fixed {THRESHOLD:.0%} threshold decided: "
    "noise can pass it, and a smaller change goes unflagged."
)


def relative_change(base: float, head: float) -> float | None:
    """None where a ratio says nothing: the base is zero or negative, or the ratio overflows."""
    if base <= 0:
        return None
    change = head / base - 1
    return change if math.isfinite(change * 100) else None


def judge_by_threshold(base: float, head: float, better: Better) -> Outcome:
    if head == base:
        return "unchanged"
    # Rounded so that 100 to 97 is exactly 3%, whatever binary fractions make of it.
    if base != 0 and round(abs(head / base - 1), 12) <= THRESHOLD:
        return "unchanged"
    return "improved" if (head > base) == (better == "higher") else "regressed"
