"""Two testbeds or two environments side by side. Nothing here judges the code."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from holdpace.comparison.commit_results import combine
from holdpace.comparison.environments import describe_differences, pick_environments
from holdpace.comparison.mutes import Muted, mute_rows
from holdpace.comparison.rows import Sides, draft_rows
from holdpace.comparison.rule_dispatch import describe_rules, weigh
from holdpace.comparison.table import Comparison, Outcome, Row, quoted
from holdpace.comparison.testbeds import side_notes
from holdpace.comparison.verdict import geometric_mean, worst_first
from holdpace.coverage import is_coverage
from holdpace.params import Params, params_key
from holdpace.percentages import mean_change_text
from holdpace.schema import Case, CaseKey, Run, same_commit

AnyCase = TypeVar("AnyCase", bound=Case)
_WORDS: dict[Outcome, str] = {
    "broken": "failing",
    "regressed": "worse",
    "improved": "better",
    "unchanged": "alike",
    "still_broken": "failing on both",
    "fixed": "failing on the base",
    "missing": "only on the base",
    "removed": "only on the base",
    "new": "only on the head",
}


@dataclass(frozen=True)
class MeasuredSide:
    """Where one side was measured. `runs` are unpaired and come oldest first."""

    testbed: str
    environment: str | None
    commit: str | None
    runs: Sequence[Run]

    def __str__(self) -> str:
        within = f" in environment {quoted(self.environment)}" if self.environment else ""
        return f"testbed {quoted(self.testbed)}{within}"


def compare_across(base: MeasuredSide, head: MeasuredSide, muted: Muted) -> Comparison:
    """No row is gated, so the verdict is never a pass or a fail."""
    bases, heads = _line_up(*pick_environments(base.runs, head.runs))
    sides = Sides(head.testbed, combine(bases, is_base=True), combine(heads, is_base=False), [], {}, "")
    drafts = list(draft_rows(sides))
    for draft in drafts:
        if evidence := draft.evidence:
            # Neither side is on trial, so both are taken at their settled values.
            draft.evidence = replace(evidence, head=replace(evidence.head, looks=[evidence.head.value]))
            if cause := evidence.head.disturbed or (evidence.base and evidence.base.disturbed):
                draft.row.message = f"measured while the device was disturbed: {cause}"
    # A series' noise is known on one testbed only.
    weigh(drafts, paired=False, only_threshold=True)
    rows = sorted((draft.row for draft in drafts), key=worst_first)
    notes = [
        *side_notes("base", sides.base, len(base.runs) - len(bases)),
        *side_notes("head", sides.head, len(head.runs) - len(heads)),
    ]
    if base.commit and head.commit and not same_commit(base.commit, head.commit):
        notes.append("The commits differ too, so a difference may come from either.")
    if bases and heads and (differences := describe_differences(bases[0].environment, heads[0].environment)):
        notes.append(f"The environments differ: {differences}.")
    comparison = Comparison(
        verdict="incomplete",
        summary=f"no verdict on the code; {head} against {base}: {_counts(rows)}",
        rule=describe_rules(rows),
        across="environments" if base.testbed == head.testbed else "testbeds",
        base_commit=base.commit,
        head_commit=head.commit,
        testbeds=sorted({base.testbed, head.testbed}),
        geometric_mean=None,
        notes=notes,
        rows=rows,
    )
    mute_rows(comparison.rows, muted)
    for row in comparison.rows:
        row.gated = False
    return comparison


def _counts(rows: Sequence[Row]) -> str:
    tally = Counter(_WORDS.get(row.outcome, row.outcome) for row in rows if row.gated)
    counts = ", ".join(f"{number:,} {word}" for word, number in tally.items()) or "nothing to compare"
    mean = geometric_mean(rows)
    if mean is None:
        return counts
    averaged = (row for row in rows if row.gated and row.gain is not None)
    metrics = ((row.unit, row.better) for row in averaged if not is_coverage(row.benchmark, row.metric))
    return f"{counts}; geometric mean {mean_change_text(mean, metrics)}"


def _line_up(bases: list[Run], heads: list[Run]) -> tuple[list[Run], list[Run]]:
    """Drop `device` from the params, unless one side has a case on several devices."""
    several: set[CaseKey] = set()
    for runs in (bases, heads):
        variants: dict[CaseKey, set[CaseKey]] = defaultdict(set)
        for case in (case for run in runs for case in (*run.results, *(run.cases or ()))):
            variants[case.benchmark, params_key(_without_device(case))].add(case.key)
        several |= {key for key, found in variants.items() if len(found) > 1}

    def lined_up(case: AnyCase) -> AnyCase:
        params = _without_device(case)
        if (case.benchmark, params_key(params)) in several:
            return case
        return case.model_copy(update={"params": params})

    def of_run(run: Run) -> Run:
        cases = run.cases and [lined_up(case) for case in run.cases]
        return run.model_copy(update={"results": [lined_up(each) for each in run.results], "cases": cases})

    return [of_run(run) for run in bases], [of_run(run) for run in heads]


def _without_device(case: Case) -> Params:
    return {name: value for name, value in case.params.items() if name != "device"}
