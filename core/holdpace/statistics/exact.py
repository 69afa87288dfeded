"""Series with no noise, such as memory, sizes and counts."""

import numpy as np

from holdpace.statistics.judgement import Better, Judgement, Outcome, relative_change
from holdpace.statistics.robust import Bools, Floats
from holdpace.statistics.threshold import threshold_outcome

# Sums in another order and changes of unit differ by less than this share.
ROUNDING = 1e-12
# A coarse timer repeats itself too, but less often than this,
_LEAST_REPEATS = 0.7
# and it flickers: it comes back to a value within this many points of leaving it.
FLICKER = 3


def differs(one: Floats, other: Floats) -> Bools:
    """False where either is NaN."""
    different: Bools = np.abs(one / 2 - other / 2) > ROUNDING / 2 * np.abs(one)
    return different


def is_exact(values: Floats) -> Bools:
    """Which rows are constant between steps. Rows may start with NaN."""
    steps = differs(values[:, 1:], values[:, :-1])
    exact: Bools = steps.sum(axis=1) <= (1 - _LEAST_REPEATS) * (~np.isnan(values[:, :-1])).sum(axis=1)
    if not exact.any():
        return exact
    for away in range(1, FLICKER + 1):
        before, after = values[:, : -away - 1], values[:, away + 1 :]
        exact &= ~(steps[:, away:] & ~differs(after, before) & ~np.isnan(before)).any(axis=1)
    return exact


def exact_outcome(base: float, head: float, better: Better, min_effect: float) -> Outcome:
    return threshold_outcome(base, head, better, max(min_effect - ROUNDING, ROUNDING))


def judge_exact(base: float, head: float, better: Better, min_effect: float, evidence: int) -> Judgement:
    change = relative_change(base, head)
    return Judgement(
        outcome=exact_outcome(base, head, better, min_effect),
        base=base,
        head=head,
        change=change,
        low=change,
        high=change,
        detectable=min_effect if base > 0 else None,
        rule="exact",
        evidence=evidence,
    )
