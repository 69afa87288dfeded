"""What the rows add up to."""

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
    if gap := _gap(drafts, gated, has_base):
        return "incomplete", f"{gap}; {counts}" if counts else gap
    if tally["missing"] or tally["incomparable"]:
        return "incomplete", counts
    # A change that mends a broken base must be able to land, but nobody should think its speed was seen.
    return "pass", counts if any(row.rule for row in gated) else f"{counts}; no speed was compared"


def _gap(drafts: Sequence[Draft], gated: list[Row], has_base: bool) -> str | None:
    if not any(row.head is not None or row.outcome == "fixed" for row in gated):
        return "the head has no gated measurement"
    if not has_base:
        return "no base to compare with"
    if not any(row.rule or row.outcome in ("fixed", "missing", "incomparable") for row in gated):
        return "no row has both a base and a head"
    if waiting := sum(row.remeasure for row in gated):
        return f"{count(waiting, 'row')} to be measured again"
    if any(draft.rule.block_unsure and draft.row.gated and draft.row.outcome == "unsure" for draft in drafts):
        return "unsure rows block here"
    return None


def geometric_mean(rows: Sequence[Row]) -> float | None:
    speeds = (row for row in rows if not is_coverage(row.benchmark, row.metric))
    gains = [gain for row in speeds if row.gated and (gain := row.gain) is not None]
    return math.expm1(min(math.fsum(gains) / len(gains), _LARGEST_LOGARITHM)) if gains else None
