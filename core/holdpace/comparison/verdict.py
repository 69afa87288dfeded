"""The verdict, which is made here and nowhere else, with its one-line summary and the geometric mean.

A pass is earned: `_gap_of` lets a row through only for a reason that it names. Any other row, and so any case
that nobody thought of, makes the verdict incomplete.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple, get_args

from holdpace.comparison.caveats import STAND_IN_CAVEAT, caveats, is_blind_to, mean_is_blind_to
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft
from holdpace.comparison.table import Outcome, Row, Verdict, name_benchmarks, quoted
from holdpace.coverage import is_coverage
from holdpace.text import count

_OUTCOME_ORDER: tuple[Outcome, ...] = get_args(Outcome)
_LARGEST_LOGARITHM = 700.0
_NOT_BUILT = ("compile_error", "setup_error")


class Decision(NamedTuple):
    """A verdict, with the fields of a `Comparison` that explain it."""

    verdict: Verdict
    summary: str
    reason: str | None
    notes: list[str]


def worst_first(row: Row) -> tuple[bool, int, float]:
    """The sort key of rows: gated ones first, then by outcome, then the largest change first."""
    size = 0.0
    if row.outcome in ("regressed", "improved", "unsure"):
        size = math.inf if row.gain is None else abs(row.gain)
    return not row.gated, _OUTCOME_ORDER.index(row.outcome), -size


def decide(
    drafts: Sequence[Draft],
    means: Sequence[Draft],
    known_gaps: Collection[Gap],
    *,
    left_out: int = 0,
    nothing_is_due: bool = False,
) -> Decision:
    """Give the verdict on a table, whose drafts come worst first, and mark the rows that block a pass.

    `left_out` counts the cases that were not due. `nothing_is_due` says that those are all of the suite's.
    """
    if nothing_is_due and not (drafts or known_gaps):
        return Decision("pass", f"nothing to measure; {left_out_text(left_out)}", None, [])
    gated = [draft for draft in drafts if draft.row.gated]
    gaps: dict[Gap, list[Row]] = defaultdict(list, {gap: [] for gap in (*known_gaps, *_table_gaps(gated))})
    has_failed = False
    for draft in (*means, *gated):
        row = draft.row
        fails = row.outcome in ("broken", "regressed")
        gap = None if fails else _gap_of(draft)
        # A mean that waits has every row measured again, and naming them all would hide it.
        if gap and not (gap is Gap.ANOTHER_LOOK and row.outcome == "unchanged"):
            gaps[gap].append(row)
        elif gap:
            gaps.setdefault(gap, [])
        has_failed = has_failed or fails
        if row.blocks != (blocks := fails or gap is not None):
            row.blocks = blocks

    rows, of_means = [draft.row for draft in drafts], [mean.row for mean in means]
    parts = [*counts(rows, of_means, named=not has_failed), *caveats(rows, of_means, named=True)]
    # The caveats count the other judged rows that have one.
    uncounted = (draft for draft in gated if draft.row.base_status == "ok" or not draft.row.rule)
    parts += [STAND_IN_CAVEAT] if any(draft.has_stand_in for draft in uncounted) else []
    parts += [left_out_text(left_out)] if left_out else []
    if has_failed:
        return Decision("fail", "; ".join(parts), None, [])
    if not gaps:
        return Decision("pass", "; ".join(parts), None, [])
    first, *others = (gap for gap in Gap if gap in gaps)
    sentence = first.sentence(name_benchmarks(gaps[first]))
    if first is Gap.SKIPPED_IN_PAIRS:
        sentence += f", {quoted(gaps[first][0].message, 400)}"
    summary = "; ".join([sentence, *parts])
    notes = [f"Also, {gap.sentence(name_benchmarks(gaps[gap]))}." for gap in others if gaps[gap]]
    return Decision("incomplete", summary, first.sentence(), notes)


def _gap_of(draft: Draft) -> Gap | None:
    """What keeps a gated row that has not failed from a pass. None only where its claim is established."""
    row, rule = draft.row, draft.rule
    if draft.gap:
        return draft.gap
    if row.remeasure:
        return Gap.ANOTHER_LOOK
    if row.rule and row.outcome in ("unchanged", "improved", "unsure", "fixed"):
        if row.blocks and rule.block_unsure is not False:
            return Gap.UNCONFIRMED
        if row.outcome == "unsure" and rule.block_unsure:
            return Gap.UNSURE
        # The skipped commits may have gained any amount that the head loses again.
        if rule.sensitivity is not None and draft.has_stand_in:
            return Gap.STAND_IN
        if draft.awaits_base:
            return Gap.LATE_BASE
        is_blind = mean_is_blind_to if draft.is_mean else is_blind_to
        return Gap.INSENSITIVE if rule.sensitivity is not None and is_blind(row, rule.sensitivity) else None
    is_broken = row.outcome in ("still_broken", "fixed") and draft.base_is_broken
    if is_broken or row.outcome in ("new", "removed"):
        # The base may have fixed or added it.
        return Gap.LATE_BASE if draft.awaits_base else None
    if _is_skipped_in_pairs(draft):
        return Gap.SKIPPED_IN_PAIRS
    return Gap.MISSING if row.outcome == "missing" else Gap.UNEXPLAINED


def _is_skipped_in_pairs(draft: Draft) -> bool:
    """Whether the runner of pairs skipped the case's head, with a message that says why and what to do."""
    row = draft.row
    return draft.paired and (row.outcome, row.head_status) == ("missing", "skipped") and bool(row.message)


def _table_gaps(gated: Sequence[Draft]) -> list[Gap]:
    """What the testbeds' tables lack as a whole. One that was compared does not make up for another."""
    tables: dict[str | None, list[Draft]] = defaultdict(list)
    for draft in gated:
        tables[draft.row.testbed].append(draft)
    return [gap for table in list(tables.values()) or [[]] for gap in _gaps_of_table(table)]


def _gaps_of_table(gated: Sequence[Draft]) -> list[Gap]:
    """What a table lacks as a whole: a measurement of the head, or a comparison with the base."""
    rows = [draft.row for draft in gated]
    if any(row.rule for row in rows) or any(_is_skipped_in_pairs(draft) and not draft.gap for draft in gated):
        return []
    if not any(row.head is not None or draft.gap for row, draft in zip(rows, gated, strict=True)):
        return [Gap.NOTHING_MEASURED]
    statuses = {row.base_status for row in rows} - {None, "skipped"}
    if statuses and statuses.issubset(_NOT_BUILT):
        return [Gap.BASE_DID_NOT_BUILD]
    # A change that fixes a base which really is broken must be able to land.
    return [] if any(row.outcome == "fixed" for row in rows) else [Gap.NOTHING_COMPARED]


def counts(rows: Sequence[Row], means: Sequence[Row], *, named: bool) -> list[str]:
    """The parts of a summary that count the gated rows. `named` adds the benchmarks of the unsure ones."""
    gated = [row for row in rows if row.gated]
    tally = Counter(row.outcome for row in gated)
    parts = {name: f"{tally[name]:,} {name.replace('_', ' ')}" for name in _OUTCOME_ORDER if tally[name]}
    if named and tally["unsure"]:
        parts["unsure"] += f" ({name_benchmarks(row for row in gated if row.outcome == 'unsure')})"
    worse = [_mean_text(mean) for mean in means if mean.blocks and (mean.change or 0) > 0]
    return [*worse[:1], *([", ".join(parts.values())] if parts else [])]


def left_out_text(cases: int) -> str:
    """The part of a summary that counts the cases which were not due."""
    return f"{count(cases, 'case')} left out"


def _mean_text(mean: Row) -> str:
    # With no figure: the mean is judged without its extreme rows, so it is not the one that reports show.
    return f"the geometric mean {'regressed' if mean.outcome == 'regressed' else 'may have regressed'}"


def geometric_mean(rows: Sequence[Row]) -> float | None:
    """How much better the head is over the gated rows that both sides have: 0.1 is 1.1 times as good."""
    speeds = (row for row in rows if not is_coverage(row.benchmark, row.metric))
    gains = [gain for row in speeds if row.gated and (gain := row.gain) is not None]
    return math.expm1(min(math.fsum(gains) / len(gains), _LARGEST_LOGARITHM)) if gains else None
