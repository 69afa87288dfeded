"""Leaving each case one set of rows, where it was judged on several platforms, or with and without pairs."""

from collections import defaultdict
from collections.abc import Sequence

from holdpace.comparison.caveats import is_much_worse
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft
from holdpace.schema import CaseKey
from holdpace.statistics import MIN_PAIRS

_FAILS = 2


def fold_fixed(drafts: list[Draft]) -> list[Draft]:
    """Show a case that works again as one `fixed` row, unless one of its gated metrics needs attention."""
    recovered = _by_case([each for each in drafts if _has_recovered(each)])
    folded: set[int] = set()
    for own in recovered.values():
        gated = [draft for draft in own if draft.row.gated] or own
        if all(draft.row.outcome == "fixed" or _is_settled(draft) for draft in gated):
            # The row that is furthest from a pass speaks for all.
            shown = max(
                gated,
                key=lambda each: (
                    each.awaits_base,
                    each.rule.sensitivity is not None,
                    each.row.detectable or 0,
                ),
            )
            shown.row.outcome, shown.row.metric = "fixed", None
            others = (each for each in own if each is not shown and each.row.outcome != "missing")
            folded.update(id(each) for each in others if not is_much_worse(each.row))
    return [each for each in drafts if id(each) not in folded]


def _has_recovered(draft: Draft) -> bool:
    return draft.row.head_status == "ok" and draft.row.base_status not in ("ok", "skipped", None)


def _is_settled(draft: Draft) -> bool:
    row = draft.row
    return row.outcome in ("unchanged", "improved", "new") and not (draft.gap or row.remeasure)


def merge_platforms(tables: Sequence[list[Draft]]) -> tuple[list[Draft], int]:
    """Choose each case's rows from one of the head's platforms, and count the results that this leaves out.

    A failure counts on any platform. Otherwise it is the worst of those that the base shares.
    """
    if len(tables) == 1:
        return tables[0], 0
    choices: dict[CaseKey, list[list[Draft]]] = defaultdict(list)
    for table in tables:
        for key, drafts in _by_case(table).items():
            choices[key].append(drafts)
    merged, left_out = [], 0
    for candidates in choices.values():
        measured = [drafts for drafts in candidates if drafts[0].row.head_status not in ("skipped", None)]
        shared = [drafts for drafts in measured if not _has_gap(drafts, Gap.OTHER_PLATFORM)]
        failed = [drafts for drafts in measured if _has_failed(drafts) and _severity(drafts)]
        chosen = max(failed or shared or measured or candidates, key=_severity)
        for draft in filter(_is_failure, chosen) if shared and failed else ():
            if draft.gap is Gap.OTHER_PLATFORM:
                # Or measuring again on the base's platform would bury the failure.
                draft.row.outcome, draft.gap = "broken", None
        merged += chosen
        left_out += max(len(measured) - 1, 0)
    return merged, left_out


def prefer_pairs(unpaired: list[Draft], paired: list[Draft]) -> tuple[list[Draft], int]:
    """Choose, case by case, between unpaired rows and those from pairs. Also counts overruled regressions."""
    chosen, overruled = _by_case(unpaired), 0
    for key, drafts in _by_case(paired).items():
        if key in chosen and all(draft.row.output_checked for draft in drafts):
            # Pairs settle the output, also where they leave the speed undecided.
            chosen[key] = [draft for draft in chosen[key] if draft.gap is not Gap.UNPAIRED_OUTPUT] or drafts
        if key not in chosen or _pairs_win(drafts, chosen[key]):
            kept = [*drafts, *_not_overruled(chosen.get(key, []), drafts)]
            overruled += _has_regressed(chosen.get(key, [])) and not _has_regressed(kept)
            chosen[key] = kept
    return [draft for drafts in chosen.values() for draft in drafts], overruled


def _not_overruled(unpaired: list[Draft], paired: list[Draft]) -> list[Draft]:
    """The unpaired rows of what a case's pairs did not measure: other metrics, and an unchecked output."""
    measured = {draft.row.metric for draft in paired}
    if None in measured:
        return []
    judged = (each for each in unpaired if each.values or (each.rule.limits and each.row.head is not None))
    others = [draft for draft in judged if draft.row.metric not in {None, *measured}]
    return [*others, *(draft for draft in unpaired if draft.gap is Gap.UNPAIRED_OUTPUT)]


def _pairs_win(paired: list[Draft], unpaired: list[Draft]) -> bool:
    """Whether a case's rows from pairs replace its unpaired ones.

    Enough pairs are better evidence of speed than any looks, but undo no failure other than a flake.
    """
    if any(_is_failure(draft) and draft.gap is not Gap.FLAKY for draft in unpaired):
        return _has_failed(paired) and _severity(paired) > _severity(unpaired)
    rows = [draft.row for draft in paired]
    if all(row.outcome == "missing" for row in rows):
        return False
    if {draft.row.outcome for draft in unpaired if draft.row.gated} <= {"missing", "new"}:
        return True
    gated = [row for row in rows if row.gated]
    are_decided = bool(gated) and all(
        row.rule and not row.remeasure and row.outcome != "unsure" and (row.evidence or 0) >= MIN_PAIRS
        for row in gated
    )
    is_alarming = _has_failed(paired) or _has_gap(paired, Gap.FLAKY_HEAD) or any(row.blocks for row in gated)
    is_alarming = is_alarming or _severity(paired) == _FAILS
    return are_decided or (is_alarming and _severity(paired) >= _severity(unpaired))


def _severity(drafts: list[Draft]) -> int:
    """2 for rows that fail the verdict, 1 for those that may hold it up, and otherwise 0."""
    gated = [draft for draft in drafts if draft.row.gated]
    if any(draft.row.outcome in ("broken", "regressed") for draft in gated):
        return _FAILS
    return int(
        any(
            each.gap
            or each.awaits_base
            or each.row.blocks
            or each.row.remeasure
            or each.row.outcome == "missing"
            for each in gated
        )
    )


def _has_failed(drafts: list[Draft]) -> bool:
    return any(map(_is_failure, drafts))


def _is_failure(draft: Draft) -> bool:
    """Whether the head failed a case, or a gated benchmark of a command that is not broken on the base."""
    row = draft.row
    counts = not row.metric or (row.gated and not draft.base_is_broken)
    return counts and row.head_status not in ("ok", "skipped", None)


def _has_regressed(drafts: list[Draft]) -> bool:
    return any(draft.row.gated and draft.row.outcome == "regressed" for draft in drafts)


def _has_gap(drafts: list[Draft], gap: Gap) -> bool:
    return any(draft.gap is gap for draft in drafts)


def _by_case(drafts: list[Draft]) -> dict[CaseKey, list[Draft]]:
    cases: dict[CaseKey, list[Draft]] = defaultdict(list)
    for draft in drafts:
        cases[draft.key].append(draft)
    return dict(cases)
