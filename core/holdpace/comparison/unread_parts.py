"""What the sides' files held beyond their results: numbers that were left out, and rows lost to a cut."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from holdpace.comparison.commit_results import CaseLooks
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft, Sides
from holdpace.comparison.table import name_some
from holdpace.schema import Run
from holdpace.statistics import THRESHOLD


def changed_unread(drafts: Sequence[Draft], sides: Sides) -> list[str]:
    """The names of the base's unread numbers that the head has changed or lost."""
    # The newest look names them, so that measuring the base again can rule one out.
    holders = {
        key: case for key, case in sides.base.cases.items() if case.results and case.results[-1].unread
    }
    if not holders:
        return []
    # A suite's case holds those of its own command, and a file's first case those of the whole file.
    gated = {draft.key for draft in drafts if draft.row.gated and draft.row.head is not None}
    cases = [case for key, case in holders.items() if key in gated or sides.head.declared is None]
    base, head = _unread(cases), _unread(sides.head.cases.values())
    names = (name for case in cases for name in case.results[-1].unread or ())
    return [
        name for name in names if not math.isclose(base[name], head.get(name, math.inf), rel_tol=THRESHOLD)
    ]


def _unread(cases: Iterable[CaseLooks]) -> dict[str, float]:
    values: dict[str, list[float]] = defaultdict(list)
    for case in cases:
        for result in case.results:
            for name, value in (result.unread or {}).items():
                values[name].append(value)
    return {name: sum(each / len(looks) for each in looks) for name, looks in values.items()}


def unread_notes(names: Sequence[str]) -> Iterator[str]:
    if names:
        yield (
            f"Left out, and changed or gone: {name_some(names)}. Write a row like the others, "
            "and put # before any other line. Name a table's columns as metrics, or ignore them. "
            "The base needs that too, in a run with a new id, so accept the commit that does it."
        )


def hold_up_new_rows(drafts: Iterable[Draft], base: Sequence[Run], head: Sequence[Run]) -> None:
    """Hold up the rows that may be new only because the base's file was cut.

    If it only possibly was, and the head's ends early too, that is how these files are made.
    """
    cuts = _cuts(base)
    if "likely" in cuts or (cuts and not all(run.cut_short for run in head)):
        for draft in drafts:
            if draft.row.outcome == "new":
                draft.gap = draft.gap or Gap.CUT_BASE


def are_both_cut(base: Sequence[Run], head: Sequence[Run]) -> bool:
    """Whether both sides likely lost cases, so that neither shows which."""
    return "likely" in _cuts(base) & _cuts(head)


def _cuts(runs: Sequence[Run]) -> set[str | None]:
    """How a side's files were cut. A whole run of the same cases makes up for a cut one."""
    if not any(run.cut_short for run in runs):
        return set()
    whole = {result.key for run in runs if not run.cut_short for result in run.results}
    return {
        run.cut_short for run in runs if any(each.metrics and each.key not in whole for each in run.results)
    }
