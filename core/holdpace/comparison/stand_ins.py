"""The rows in which earlier commits stand in for the base, and what a pass of theirs has to wait for.

They skip the base's own change, so the head may undo a gain of the base and look unchanged.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from holdpace.comparison.commit_results import CaseLooks, CommitResults
from holdpace.comparison.confounders import are_unlike, withdraw
from holdpace.comparison.failure_history import Attempt, Attempts, FailureHistory
from holdpace.comparison.gaps import Gap
from holdpace.comparison.left_out import is_not_due_on_push
from holdpace.comparison.rows import Draft, Sides
from holdpace.comparison.series_history import LONGEST_LAG
from holdpace.patterns import printed_benchmark
from holdpace.schema import EXIT_STATUS, CaseKey, Status
from holdpace.statistics import THRESHOLD
from holdpace.statistics.judgement import NOTICEABLE, is_worse_by

# One such failure shows that the base has no speed. Any other may be the machine's.
_OF_THE_CODE = ("wrong_output", "compile_error")


def mark_stand_ins(
    drafts: Iterable[Draft], sides: Sides, definitions: Mapping[CaseKey, str], gap: Gap | None
) -> None:
    """Mark the rows for which a measured base gave no result, and withdraw those that can decide nothing.

    `definitions` are the cases' at those commits. `gap` says why the base must not be skipped, if it does.
    """
    for draft in drafts:
        if not _skips_base(draft, sides):
            continue
        draft.has_stand_in = True
        if gap and not _is_excused(draft.key, sides):
            withdraw(draft, gap, "the base is off the default branch, and has no result for this")
        own = sides.head.cases[draft.key].result.definition
        if draft.values and are_unlike(own, definitions.get(draft.key)):
            withdraw(draft, Gap.OTHER_DEFINITION, "the case has another definition than before the base")


def mark_awaited(
    drafts: Iterable[Draft], sides: Sides, successor: CommitResults, next_but_one: CommitResults
) -> None:
    """Mark the rows that may undo a gain of the base. The last two have each case's next results after it."""
    for draft in drafts:
        key = draft.key
        if not draft.has_stand_in or draft.rule.require_base is False or _is_excused(key, sides):
            continue
        if key in successor.left_out and is_not_due_on_push(successor.left_out[key]):
            continue
        if draft.values or draft.base_is_broken:
            is_shown = _is_shown_later(draft, sides, successor) or _was_a_spike(draft, sides, next_but_one)
            draft.awaits_base = not is_shown and _base_may_work(draft, sides)
        elif draft.row.outcome == "new":
            # The base may have added it.
            draft.awaits_base = bool(successor.declares(key)) and key not in successor.cases


def _is_excused(key: CaseKey, sides: Sides) -> bool:
    """Whether the base left a case out because no push measures it, or because it cannot have changed it."""
    case = sides.base.left_out.get(key)
    return case is not None and (is_not_due_on_push(case) or key in sides.untouched_by_base)


def _is_shown_later(draft: Draft, sides: Sides, successor: CommitResults) -> bool:
    """Whether a later commit is broken as the stand-in was, or is no slower by the same measure."""
    row, case = draft.row, successor.cases.get(draft.key)
    if draft.base_is_broken:
        statuses = {each.status for each in sides.attempts.get(draft.key, Attempts()).after}
        return bool(case) or not statuses.isdisjoint({row.base_status, row.head_status} - {"ok"})
    later = case.metrics.get(row.metric or "") if case else None
    if not (case and later) or later.disturbed or (later.unit, later.better) != (row.unit, row.better):
        return False
    if are_unlike(case.result.definition, sides.head.cases[draft.key].result.definition):
        return False
    # A later loss may hide a gain of the base.
    return row.base is None or not is_worse_by(
        NOTICEABLE, row.base, later.value, later.better, row.detectable or 0
    )


def _was_a_spike(draft: Draft, sides: Sides, next_but_one: CommitResults) -> bool:
    """Whether the commit after a slow one is as the stand-in was, and no faster than the head."""
    row = draft.row
    if not (draft.values and row.metric and _is_shown_later(draft, sides, next_but_one)):
        return False
    case = next_but_one.cases.get(draft.key)
    later = case.metrics.get(row.metric) if case else None
    return later is not None and not is_worse_by(
        THRESHOLD, later.value, draft.values.head.value, later.better, row.detectable or 0
    )


def _base_may_work(draft: Draft, sides: Sides) -> bool:
    """Whether measuring the base could give the row a value."""
    if sides.has_stand_in:
        return True
    base = sides.base.cases.get(draft.key)
    if base and (failure := _failure_of(draft, base, sides)):
        status, history = failure
        is_lasting = status in _OF_THE_CODE or base.is_repeated or history.is_broken
        is_doubtful = status == "setup_error" or base.result.unmeasured or history.may_be_a_flake(status)
        return is_doubtful or not is_lasting
    if sides.paired:
        # Pairs skip a base whose suite lacks the case.
        return False
    if not sides.base.is_measured_again:
        return True
    # It lacked it both times, so it has removed it, unless another job is yet to send it.
    is_accounted_for = base is not None and (not base.metrics or sides.base.declared is not None)
    past = draft.values.past[-LONGEST_LAG - 2 :] if draft.values else [math.inf]
    return sides.may_lack_shards and not is_accounted_for and not np.isnan(past).all()


def _failure_of(draft: Draft, base: CaseLooks, sides: Sides) -> tuple[Status, FailureHistory] | None:
    """How the base failed a row's case, or its own among a command's benchmarks, and its history."""
    if base.result.failed:
        return base.result.status, sides.failures(draft.key)
    failures = {each.name: each.status for result in base.results for each in result.failures or ()}
    printed = sides.attempts.get(draft.key, Attempts()).printed
    for name in (printed_benchmark(draft.row.metric or ""), EXIT_STATUS):
        if name in failures:
            before, after, _ = printed.get(name, Attempts())
            own = Attempt("", "", failures[name])
            return failures[name], FailureHistory(Attempts([*before, own], after), None)
    return None


def _skips_base(draft: Draft, sides: Sides) -> bool:
    if draft.values:
        # A base that really is broken will never have a value, and its fix must be able to land.
        return draft.values.base is None and not draft.base_is_broken
    row = draft.row
    if sides.paired or row.base_status not in ("skipped", None) or sides.base.declares(draft.key) is False:
        return False
    return row.outcome == "still_broken" or (row.outcome == "broken" and draft.key in sides.earlier_metrics)
