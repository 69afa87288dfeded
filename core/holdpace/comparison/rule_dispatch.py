"""Giving rows their outcome, by the best rule that their evidence allows."""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

from holdpace.comparison.rows import Draft, Evidence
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
_JUDGED = ("outcome", "base", "head", "change", "low", "high", "detectable", "rule", "evidence")
_read_judged = attrgetter(*_JUDGED)


def weigh(drafts: Sequence[Draft], *, paired: bool, only_threshold: bool) -> None:
    """The drafts are of one testbed. The gated ones are one table, and share its chance of a false alarm."""
    for gated in (True, False):
        table = []
        for draft in drafts:
            if draft.evidence and draft.row.gated == gated:
                if only_threshold or draft.rule.threshold is not None:
                    _fill(draft.row, _by_threshold(draft, draft.evidence))
                else:
                    table.append((draft, draft.evidence, draft.rule.min_effect or 0.0))
        if paired:
            pairs = [
                PairedRow(e.base.launches if e.base else [], e.head.launches, e.head.better, least)
                for _, e, least in table
            ]
            judged = _each_by_its_limit(judge_pairs, pairs, [e.head.max_pairs for _, e, _ in table])
        else:
            series = [HistoryRow(e.past, e.head.looks, e.head.better, least) for _, e, least in table]
            # Nobody measures a case again for a metric that decides nothing.
            limits = [e.head.max_looks if gated else len(e.head.looks) for _, e, _ in table]
            judged = _each_by_its_limit(judge_history, series, limits)
        for (draft, _, _), judgement in zip(table, judged, strict=True):
            _fill(draft.row, judgement)


def _by_threshold(draft: Draft, evidence: Evidence) -> Judgement:
    """A chosen threshold asks for no second look, so only the first counts."""
    threshold = THRESHOLD if draft.rule.threshold is None else draft.rule.threshold
    head = evidence.head
    return judge_threshold(
        evidence.past[-1], head.looks[0], head.better, max(threshold, draft.rule.min_effect or 0)
    )


def _each_by_its_limit(
    judge: Callable[[Sequence[TableRow], int], list[Judgement]], table: list[TableRow], limits: list[int]
) -> list[Judgement]:
    """Shards may allow different numbers of looks. Each row is judged by its own, within the whole table."""
    by_limit = {limit: judge(table, limit) for limit in set(limits)}
    return [by_limit[limit][index] for index, limit in enumerate(limits)]


def _fill(row: Row, judgement: Judgement) -> None:
    if row.outcome == "fixed":
        if judgement.outcome != "regressed" and not judgement.remeasure:
            row.metric = None
            return
        row.message = f"the base failed ({row.base_status}); compared with the commits before it"
    # At once: pydantic takes as long to set ten fields as to make the whole row.
    vars(row).update(zip(_JUDGED, _read_judged(judgement), strict=True))
    row.remeasure = judgement.remeasure and row.gated


def describe_rules(rows: Sequence[Row]) -> str:
    """One sentence on which rule decided, and on how much evidence."""
    judged = [row for row in rows if row.gated and row.rule]
    parts = []
    for rule, number in Counter(row.rule for row in judged).most_common():
        own = [row for row in judged if row.rule == rule]
        evidence = _span([row.evidence or 0 for row in own])
        sizes = [row.detectable for row in own if row.detectable is not None] or [THRESHOLD]
        thresholds = _span([round(size * 100, 6) for size in (min(sizes), max(sizes))])
        how = {
            "pairs": f"paired launches ({evidence} pairs a row)",
            "history": f"each series' own noise (learned from {evidence} earlier commits)",
            "exact": "exact comparison (their values do not vary)",
            "threshold": f"a fixed {thresholds}% threshold, with no knowledge of noise and so no interval",
        }[str(rule)]
        parts.append(f"{count(number, 'row')} by {how}")
    return f"Decided {'; '.join(parts)}." if parts else "No rule had numbers to judge."


def _span(values: Sequence[float]) -> str:
    return f"{min(values):g}" if min(values) == max(values) else f"{min(values):g} to {max(values):g}"
