"""Giving rows their outcome, by the best statistical rule that their values allow."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from holdpace.comparison.rows import Draft, RowValues
from holdpace.comparison.table import Row
from holdpace.statistics import (
    THRESHOLD,
    HistoryRow,
    Judgement,
    PairedRow,
    judge_history,
    judge_pairs,
    judge_threshold,
)
from holdpace.text import count

TableRow = TypeVar("TableRow")
_Table = list[tuple[Draft, RowValues]]


def judge_drafts(drafts: Sequence[Draft], *, paired: bool, only_threshold: bool) -> None:
    """Fill in the rows of one testbed that have values to judge.

    The gated rows are one table, and share its chance of a false alarm. The others are a second table.
    """
    for gated in (True, False):
        table: _Table = []
        for draft in drafts:
            if draft.values and draft.row.gated == gated:
                if only_threshold or draft.rule.threshold is not None:
                    _fill(draft.row, _by_threshold(draft, draft.values))
                else:
                    table.append((draft, draft.values))
        judged = _by_pairs(table) if paired else _by_history(table, gated)
        for (draft, _), judgement in zip(table, judged, strict=True):
            _fill(draft.row, judgement)


def _by_threshold(draft: Draft, values: RowValues) -> Judgement:
    """Judge a row by a threshold that the user chose. That asks for no second look, so the first decides."""
    threshold = THRESHOLD if draft.rule.threshold is None else draft.rule.threshold
    threshold = max(threshold, draft.rule.min_effect or 0)
    return judge_threshold(values.past[-1], values.head.looks[0], values.head.better, threshold)


def _by_pairs(table: _Table) -> list[Judgement]:
    rows = []
    for draft, values in table:
        base = values.base.launches if values.base else []
        rows.append(PairedRow(base, values.head.launches, values.head.better, draft.rule.min_effect or 0.0))
    return _each_by_its_limit(judge_pairs, rows, [values.head.max_pairs for _, values in table])


def _by_history(table: _Table, gated: bool) -> list[Judgement]:
    rows = [
        HistoryRow(values.past, values.head.looks, values.head.better, draft.rule.min_effect or 0.0)
        for draft, values in table
    ]
    # Nobody measures a case again for a metric that decides nothing.
    limits = [values.head.max_looks if gated else len(values.head.looks) for _, values in table]
    return _each_by_its_limit(judge_history, rows, limits)


def _each_by_its_limit(
    judge: Callable[[Sequence[TableRow], int], list[Judgement]], table: list[TableRow], limits: list[int]
) -> list[Judgement]:
    """Judge each row within the whole table, but by its own limit of looks or pairs: shards may differ."""
    by_limit = {limit: judge(table, limit) for limit in set(limits)}
    return [by_limit[limit][index] for index, limit in enumerate(limits)]


def _fill(row: Row, judgement: Judgement) -> None:
    """Copy a judgement into its row. A fixed case stays `fixed` unless it may have regressed."""
    if row.outcome == "fixed":
        if judgement.outcome != "regressed" and not judgement.remeasure:
            row.metric = None
            return
        row.message = f"the base failed ({row.base_status}); compared with the commits before it"
    row.outcome, row.rule, row.evidence = judgement.outcome, judgement.rule, judgement.evidence
    row.base, row.head, row.change = judgement.base, judgement.head, judgement.change
    row.low, row.high, row.detectable = judgement.low, judgement.high, judgement.detectable
    row.remeasure = judgement.remeasure and row.gated


def describe_rules(rows: Sequence[Row]) -> str:
    """One sentence on which rules decided the gated rows, and on how much evidence."""
    judged = [row for row in rows if row.gated and row.rule]
    parts = []
    for rule, number in Counter(row.rule for row in judged).most_common():
        own = [row for row in judged if row.rule == rule]
        evidence = _range_text([row.evidence or 0 for row in own])
        sizes = [row.detectable for row in own if row.detectable is not None] or [THRESHOLD]
        thresholds = _range_text([round(size * 100, 6) for size in (min(sizes), max(sizes))])
        how = {
            "pairs": f"paired launches ({evidence} pairs a row)",
            "history": f"each series' own noise (learned from {evidence} earlier commits)",
            "exact": "exact comparison (their values do not vary)",
            "threshold": f"a fixed {thresholds}% threshold, which ignores noise and gives no interval",
        }[str(rule)]
        parts.append(f"{count(number, 'row')} by {how}")
    return f"Decided {'; '.join(parts)}." if parts else "No gated row had two values to compare."


def _range_text(values: Sequence[float]) -> str:
    return f"{min(values):g}" if min(values) == max(values) else f"{min(values):g} to {max(values):g}"
