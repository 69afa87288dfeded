"""The rows in which earlier commits stand in for a base that was measured, but gave no result there.

They skip the base's own change, so they claim no more than an ancestor that stands in for the whole base.
"""

from collections.abc import Iterable, Mapping

from holdpace.comparison.commit_results import CommitResults
from holdpace.comparison.confounders import withdraw
from holdpace.comparison.failure_history import Attempts
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft, Sides
from holdpace.schema import CaseKey


def mark_stand_ins(
    drafts: Iterable[Draft], sides: Sides, definitions: Mapping[CaseKey, str], gap: Gap | None
) -> None:
    """Mark those rows, and withdraw the ones that can decide nothing.

    `definitions` are the cases' at those commits. `gap` says why the base must not be skipped, if it does.
    """
    for draft in drafts:
        if not _skips_base(draft, sides):
            continue
        draft.has_stand_in = True
        # Off the default branch, a case is left out because the commit cannot have changed it.
        if gap and draft.key not in sides.base.left_out:
            withdraw(draft, gap, "the base is off the default branch, and has no result for this")
        own = sides.head.cases[draft.key].result.definition
        if draft.values and len({own, definitions.get(draft.key)} - {None}) > 1:
            withdraw(draft, Gap.OTHER_DEFINITION, "the case has another definition than before the base")


def mark_awaited(drafts: Iterable[Draft], sides: Sides, successor: CommitResults) -> None:
    """Mark the rows that may undo a gain of the base. `successor` has the cases' later results."""
    for draft in drafts:
        has_claim = draft.values or draft.base_is_broken
        if draft.has_stand_in and has_claim and draft.rule.require_base is not False:
            draft.awaits_base = _base_may_work(draft, sides) and not _is_shown_later(draft, sides, successor)


def _is_shown_later(draft: Draft, sides: Sides, successor: CommitResults) -> bool:
    """Whether a later commit has what the base lacks, or says that no push measures it."""
    key, case = draft.key, successor.cases.get(draft.key)
    if key in successor.left_out:
        return True
    if draft.base_is_broken:
        return bool(case or sides.attempts.get(key, Attempts()).after)
    return case is not None and draft.row.metric in case.metrics


def _base_may_work(draft: Draft, sides: Sides) -> bool:
    """Whether measuring the base could give the row a value, which the suite expects it to have."""
    base = sides.base.cases.get(draft.key)
    if draft.key in sides.base.left_out:
        return False
    if sides.has_stand_in:
        return True
    if base and (base.result.failed or base.has_printed_failures):
        return base.result.status == "setup_error" or sides.failures(draft.key).is_flaky
    # One that lacked it both times has removed it.
    return sides.may_lack_shards or not sides.base.is_measured_again


def _skips_base(draft: Draft, sides: Sides) -> bool:
    if draft.values:
        # A base that really is broken will never have a value, and its fix must be able to land.
        return draft.values.base is None and not draft.base_is_broken
    row = draft.row
    if row.base_status not in ("skipped", None) or sides.base.declares(draft.key) is False:
        return False
    return row.outcome == "still_broken" or (row.outcome == "broken" and draft.key in sides.earlier_metrics)
