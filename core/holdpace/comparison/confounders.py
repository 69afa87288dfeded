"""Whatever else than the change may explain a row: such a row decides nothing, for better or for worse."""

import math
from collections.abc import Sequence

from holdpace.comparison.commit_results import CaseLooks, CommitResults
from holdpace.comparison.environments import sampling_of
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft, RowValues, Sides
from holdpace.comparison.table import Row
from holdpace.metric_kinds import is_time
from holdpace.schema import DISPATCHES, PROFILED, CaseKey
from holdpace.statistics import THRESHOLD
from holdpace.statistics.robust import median

# A row, and a mean, that was not flagged may hide a regression if it is this much worse than a newer value of
# the base. As logarithms.
_LARGE_STEP, _LARGE_STEP_OF_MEAN = math.log(1.1), math.log(1.05)
_MOVED = "the base has moved too since it was first measured"
_STEPPED = "the default branch changed around the base"


def withdraw(draft: Draft, gap: Gap, message: str) -> None:
    """Keep a row from deciding. If it changed, it becomes `incomparable`."""
    row = draft.row
    draft.gap = draft.gap or gap
    if row.outcome in ("regressed", "improved", "unsure", "broken"):
        row.outcome, row.remeasure = "incomparable", False
        row.message = message if row.metric else row.message or message


def are_unlike(definition: str | None, other: str | None) -> bool:
    """Whether two definitions are both known, and differ."""
    return definition is not None and other is not None and definition != other


def allow_for_confounders(
    drafts: Sequence[Draft],
    sides: Sides,
    successor: CommitResults,
    remeasured_base: CommitResults,
    *,
    is_same_commit: bool,
) -> None:
    """Withdraw the rows that differ in their platform or definition, or whose machine moved.

    `successor` has each case's next result after a stand-in. With `is_same_commit`, the platform is on trial.
    """
    for draft in drafts:
        row, base, head = draft.row, sides.base.cases.get(draft.key), sides.head.cases.get(draft.key)
        differences = [] if is_same_commit else sides.platform(draft.key)[1]
        if differences and row.outcome == "removed":
            # On another device every case has other params, and looks as if it had been removed.
            row.outcome = "missing"
        if differences and (row.rule or row.outcome in ("fixed", "missing")):
            withdraw(draft, Gap.OTHER_PLATFORM, f"the value changed, but so did the {differences[0]}")
        if head and head.has_retries and not sides.failures(draft.key).is_flaky:
            draft.gap = draft.gap or Gap.FLAKY_HEAD
        if not draft.values:
            continue
        if base and head and are_unlike(base.result.definition, head.result.definition):
            if (head.result.definition or "").startswith(DISPATCHES):
                withdraw(draft, Gap.OTHER_DISPATCHES, Gap.OTHER_DISPATCHES.reason)
            else:
                withdraw(draft, Gap.OTHER_DEFINITION, "the case has another definition than on the base")
        if head and _have_unlike_clocks(sides, draft.key, head):
            withdraw(draft, Gap.OTHER_CLOCK, "only some of the samples were timed by the profiler")
        if base and head and base.environment != head.environment and not (draft.paired or is_same_commit):
            engine = row.params.get("engine")
            old, new = (sampling_of(each.environment, row.benchmark, engine) for each in (base, head))
            if old != new:
                withdraw(draft, Gap.OTHER_SAMPLING, "the value changed, but so did the way of sampling")
        has_vanished = row.head is not None and row.base is not None and row.head <= 0 < row.base
        if has_vanished and row.better == "lower" and is_time(row.metric or "", row.unit or ""):
            withdraw(draft, Gap.ZERO_TIME, "the time is negative" if row.head else "the time is 0")
        _allow_for_disturbance(draft, draft.values)
        if draft.paired or draft.gap:
            continue
        if draft.values.base and draft.values.base.looks[1:]:
            draft.base_again = draft.values.base.looks[-1]
            if _is_contradicted(row, draft.base_again):
                withdraw(draft, Gap.MACHINE_MOVED, _MOVED)
        if remeasured_base.cases:
            _allow_for_newer_value(draft, remeasured_base, Gap.MACHINE_MOVED, _MOVED)
    for draft in drafts if successor.cases else ():
        if draft.has_stand_in:
            _allow_for_successor(draft, successor)


def _have_unlike_clocks(sides: Sides, key: CaseKey, head: CaseLooks) -> bool:
    """Whether a graph's time would be compared with the profiler's. Pairs may differ among themselves."""
    base = sides.base.cases.get(key)
    if not (base and base.metrics):
        series = sides.earlier_metrics.get(key, {}).get(PROFILED)
        return len({sides.history[series].last if series else 0, *_profiled_launches(head)}) > 1
    if PROFILED not in base.metrics and PROFILED not in head.metrics:
        return False
    old, new = _profiled_launches(base), _profiled_launches(head)
    return old != new if sides.paired else len({*old, *new}) > 1


def _profiled_launches(case: CaseLooks) -> list[float]:
    """1 for each launch that the profiler timed, and 0 for a launch or a whole look that it did not."""
    return [
        mark
        for result in case.results
        if result.metrics
        for mark in next((each.samples for each in result.metrics if each.name == PROFILED), [0])
    ]


def allow_for_machine_in_mean(mean: Draft, drafts: Sequence[Draft]) -> None:
    """Withdraw a geometric mean if its rows' base, measured again, tells another story."""
    costs = [_cost(draft.row, draft.row.base, draft.base_again) for draft in drafts]
    known = [cost for cost in costs if cost is not None]
    if known and _is_contradicted(mean.row, math.exp(min(median(known), 100)), _LARGE_STEP_OF_MEAN):
        withdraw(mean, Gap.MACHINE_MOVED, _MOVED)


def _allow_for_successor(draft: Draft, successor: CommitResults) -> None:
    """Withdraw a row whose case had changed by the next commit. The base lies before that one."""
    row, case = draft.row, successor.cases.get(draft.key)
    if row.outcome == "still_broken" and case and case.metrics:
        row.outcome, draft.gap = "incomparable", draft.gap or Gap.SKIPPED_COMMITS
    elif not draft.gap:
        _allow_for_newer_value(draft, successor, Gap.SKIPPED_COMMITS, _STEPPED, _visible_step(draft))


def _visible_step(draft: Draft) -> float:
    """The smallest gain that one look at the next commit shows, as a logarithm."""
    if not draft.values or draft.row.detectable is None:
        return _LARGE_STEP
    # The history rule counts on further looks, and that commit gets none.
    counts_on_looks = draft.row.rule == "history" and draft.values.head.max_looks > 1
    return min(max(draft.row.detectable * (2 if counts_on_looks else 1), THRESHOLD), _LARGE_STEP)


def _allow_for_disturbance(draft: Draft, values: RowValues) -> None:
    if not (message := values.disturbance_message):
        return
    draft.row.message = message
    # A disturbance meets both sides of a pair, so a pair's outcome stands. Otherwise it only slows a side:
    # an unchanged head is proven all the more, but a slowed base may hide a regression.
    hides = values.base and values.base.disturbed and draft.row.base == values.base.value
    if not draft.paired and (draft.row.outcome != "unchanged" or hides):
        withdraw(draft, Gap.DISTURBED, message)


def _allow_for_newer_value(
    draft: Draft, newer: CommitResults, gap: Gap, message: str, large: float = _LARGE_STEP
) -> None:
    """Withdraw a row that is contradicted by results which are newer than its base and lack the change."""
    row, case = draft.row, newer.cases.get(draft.key)
    metric = case.metrics.get(row.metric or "") if case else None
    if metric is None or metric.unit != row.unit:
        return
    draft.base_again = metric.value
    if _is_contradicted(row, metric.value, large):
        withdraw(draft, gap, message)


def _is_contradicted(row: Row, value: float, large: float = _LARGE_STEP) -> bool:
    """Whether a newer value, which owes nothing to the change, would have given a row another outcome.

    Either the row is worse and the value about as bad as its head, or it is not and the value much better.
    """
    whole, left = _cost(row, row.base, row.head), _cost(row, value, row.head)
    if not (row.blocks or row.outcome == "regressed"):
        has_moved = row.base is None or abs(_cost(row, row.base, value) or 0) > large / 2
        return has_moved and (left or 0) > max(large, row.detectable or 0)
    if whole is None or left is None:
        return value == row.head
    return left < min(whole / 2, max(row.detectable or 0, THRESHOLD))


def _cost(row: Row, one: float | None, other: float | None) -> float | None:
    """The logarithm of how many times worse `other` is than `one`, where that is defined."""
    if one is None or other is None or one <= 0 or other <= 0:
        return None
    difference = math.log(other) - math.log(one)
    return difference if row.better == "lower" else -difference
