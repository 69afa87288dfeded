"""What a headline must say although it decides nothing, so that a pass hides nothing."""

import math
from collections.abc import Sequence

from holdpace.comparison.table import Row, name_some
from holdpace.coverage import is_coverage
from holdpace.statistics.judgement import NOTICEABLE
from holdpace.text import count

# How much worse an ungated metric must be to be named, by its outcome. Such metrics are often noisy.
_MUCH_WORSE = {"regressed": math.log(1.2), "unsure": math.log(1.5)}
STAND_IN_CAVEAT = "an ancestor stands in for the base"
STAND_INS_CAVEAT = "earlier runs stand in for the base"


def caveats(rows: Sequence[Row], means: Sequence[Row], *, named: bool) -> list[str]:
    """The parts of a summary on what the verdict does not cover. Only `named` ones hold users' text."""
    gated = [row for row in rows if row.gated]
    ungated = [row for row in rows if not (row.gated or row.muted or is_coverage(row.benchmark, row.metric))]
    worse = [row for row in ungated if is_much_worse(row)]
    uncompared = [row for row in gated if row.outcome == "fixed" and not row.rule]
    stood_in = [row for row in gated if row.rule and row.base_status != "ok"]
    unchecked = [row for row in gated if row.output_checked is False and row.head is not None]
    changed = [row for row in gated if row.output_change and not row.output_change.required]
    blind = [row for row in gated if not row.remeasure and is_blind_to(row, NOTICEABLE)]
    parts = [
        (
            f"{count(len(worse), 'ungated row')} got much worse",
            [f"{row.benchmark} [{row.metric or row.head_status}]" for row in worse],
        ),
        (f"no speed was compared in {count(len(uncompared), 'fixed case')}", _benchmarks(uncompared)),
        (f"{STAND_INS_CAVEAT} in {count(len(stood_in), 'row')}", _benchmarks(stood_in)),
        (f"the output of {_cases(changed)} changed", _benchmarks(changed)),
        (f"the output of {_cases(unchecked)} was not checked", _benchmarks(unchecked)),
        (
            f"{count(len(blind), 'row')} could not have detected a {NOTICEABLE:.0%} change",
            _benchmarks(blind),
        ),
    ]
    texts = [f"{text} ({name_some(names)})" if named else text for text, names in parts if names]
    if any(not mean.remeasure and mean_is_blind_to(mean, NOTICEABLE) for mean in means):
        texts.append(f"the geometric mean could have missed a {NOTICEABLE:.0%} change")
    return texts


def is_blind_to(row: Row, size: float) -> bool:
    """Whether a row that was not flagged would have missed a change of this size for the worse."""
    if not row.rule or row.outcome not in ("unchanged", "unsure", "fixed"):
        return False
    if row.detectable is None:
        # Rules without noise flag any change from zero, though no fraction describes it.
        return row.rule in ("history", "pairs") and row.base != row.head
    return round(row.detectable, 9) > size


def mean_is_blind_to(mean: Row, size: float) -> bool:
    """Whether a mean that was not flagged leaves room for a loss of this size in the whole table.

    Its interval says so, since a loss of just its smallest detectable change is missed half the time.
    """
    # A few pairs give a wide interval even where the rows have settled.
    is_noisy = mean.rule == "history" or (mean.detectable or 0) > size
    return mean.outcome in ("unchanged", "unsure") and is_noisy and (mean.high or 0) > size


def is_much_worse(row: Row) -> bool:
    """Whether a row is so much worse that a headline names it even if it is not gated."""
    if row.outcome == "broken" or (row.outcome == "regressed" and row.gain is None):
        return True
    return row.outcome in _MUCH_WORSE and -(row.gain or 0) >= _MUCH_WORSE[row.outcome]


def _cases(rows: Sequence[Row]) -> str:
    return count(len({(row.testbed, row.benchmark, repr(row.params)) for row in rows}), "case")


def _benchmarks(rows: Sequence[Row]) -> list[str]:
    return [row.benchmark for row in rows]
