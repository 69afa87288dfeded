"""What the rows add up to: the verdict, its one-line summary and the geometric mean."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import get_args

from holdpace.comparison.rows import Draft
from holdpace.comparison.table import Outcome, Row, Verdict, name_benchmarks
from holdpace.coverage import is_coverage
from holdpace.text import count

_OUTCOME_ORDER: tuple[Outcome, ...] = get_args(Outcome)
_LARGEST_LOGARITHM = 700.0


def worst_first(row: Row) -> tuple[bool, int, float]:
    """The sort key of rows: gated ones first, then by outcome, then the largest change first."""
    size = 0.0
    if row.outcome in ("regressed", "improved", "unsure"):
        size = math.inf if row.gain is None else abs(row.gain)
    return not row.gated, _OUTCOME_ORDER.index(row.outcome), -size


def decide(drafts: Sequence[Draft], has_base: bool) -> tuple[Verdict, str]:
    """The verdict, and its reason in one line. The drafts come worst first."""
    gated = [draft.row for draft in drafts if draft.row.gated]
    tally = Counter(row.outcome for row in gated)
    parts = {name: f"{tally[name]:,} {name.replace('_', ' ')}" for name in _OUTCOME_ORDER if tally[name]}
    if tally["broken"] or tally["regressed"]:
        return "fail", ", ".join(parts.values())
    if tally["unsure"]:
        parts["unsure"] += f" ({name_benchmarks(row for row in gated if row.outcome == 'unsure')})"
    counts = ", ".join(parts.values())
    if reason := _why_incomplete(drafts, gated, has_base):
        return "incomplete", f"{reason}; {counts}" if counts else reason
    if tally["missing"] or tally["incomparable"]:
        return "incomplete", counts
    # A change that fixes a broken base must be able to land, but nobody should think its speed was checked.
    return "pass", counts if any(row.rule for row in gated) else f"{counts}; no speed was compared"


def _why_incomplete(drafts: Sequence[Draft], gated: list[Row], has_base: bool) -> str | None:
    """What keeps a table with no failure from passing, other than a missing or incomparable row."""
    if not any(row.head is not None or row.outcome == "fixed" for row in gated):
        return "the head has no measurement that counts towards the verdict"
    if not has_base:
        return "no base to compare with"
    if not any(row.rule or row.outcome in ("fixed", "missing", "incomparable") for row in gated):
        return "no case was measured on both the base and the head"
    if waiting := [row for row in gated if row.remeasure]:
        return f"{count(len(waiting), 'row')} to be measured again"
    if any(draft.rule.block_unsure and draft.row.gated and draft.row.outcome == "unsure" for draft in drafts):
        return "a gating rule (block_unsure) does not let unsure rows pass"
    return None


def geometric_mean(rows: Sequence[Row]) -> float | None:
    """How much better the head is over the gated rows that both sides have: 0.1 is 1.1 times as good."""
    speeds = (row for row in rows if not is_coverage(row.benchmark, row.metric))
    gains = [gain for row in speeds if row.gated and (gain := row.gain) is not None]
    return math.expm1(min(math.fsum(gains) / len(gains), _LARGEST_LOGARITHM)) if gains else None
