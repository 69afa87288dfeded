"""Judging one testbed: its unpaired runs, its paired runs, and what the environment may be to blame for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from holdpace.comparison.commit_results import CommitResults, combine, split_pairs
from holdpace.comparison.environments import (
    describe_differences,
    pick_environments,
    platform_differences,
    platform_key,
)
from holdpace.comparison.rows import Draft, History, Sides, draft_rows
from holdpace.comparison.rule_dispatch import judge_drafts
from holdpace.comparison.table import Outcome, Row, case_of
from holdpace.schema import CaseKey, Rule, Run, same_commit
from holdpace.statistics import MIN_PAIRS
from holdpace.text import count


@dataclass(frozen=True)
class TestbedRuns:
    """The runs of base and head on one testbed, oldest first, and all else that is known there."""

    base: Sequence[Run]
    head: Sequence[Run]
    history: History = field(default_factory=dict)
    notes: Sequence[str] = ()
    project_rules: Sequence[Rule] = ()


@dataclass(frozen=True)
class JudgedRows:
    """One testbed's rows with their outcomes, and the notes on them."""

    drafts: list[Draft]
    notes: list[str]
    has_base: bool
    """False if the head was measured and the base was not."""


def judge_testbed(name: str | None, runs: TestbedRuns, only_threshold: bool) -> JudgedRows:
    """Judge the head's unpaired runs against the base and its paired runs alone, and merge the two."""
    paired_runs: list[Run] = []
    unpaired_runs: list[Run] = []
    for run in runs.head:
        if run.paired:
            paired_runs.append(run)
        else:
            unpaired_runs.append(run)
    judged = []
    if unpaired_runs or not paired_runs:
        base, head = pick_environments(runs.base, unpaired_runs)
        left_out = len(runs.base) - len(base), len(unpaired_runs) - len(head)
        judged.append(_judge(name, base, head, runs.history, left_out, runs.project_rules, only_threshold))
    if paired_runs:
        _, kept = pick_environments([], paired_runs)
        left_out = 0, len(paired_runs) - len(kept)
        judged.append(_judge(name, *split_pairs(kept), None, left_out, runs.project_rules, only_threshold))
    merged = judged[0] if len(judged) == 1 else _prefer_pairs(*judged)
    return JudgedRows(merged.drafts, [*runs.notes, *merged.notes], merged.has_base)


def _judge(
    name: str | None,
    base: list[Run],
    head: list[Run],
    history: History | None,
    left_out: tuple[int, int],
    project_rules: Sequence[Rule],
    only_threshold: bool,
) -> JudgedRows:
    """Judge runs of one environment a side.

    `history` is None for pairs. `left_out` counts the base's and the head's runs from other environments.
    """
    paired = history is None
    sides = Sides(
        testbed=name,
        base=combine(base, is_base=True),
        head=combine(head, is_base=False),
        # The base's rules, so that a change cannot loosen the gate that it has to pass.
        rules=[*(base[0].rules if base else ()), *project_rules],
        history=history or {},
        platform=platform_key((base or head)[0].environment) if base or head else "",
    )
    drafts = list(draft_rows(sides))
    judge_drafts(drafts, paired=paired, only_threshold=only_threshold)
    notes = [*side_notes("base", sides.base, left_out[0]), *side_notes("head", sides.head, left_out[1])]
    if base and head:
        notes += _allow_for_environments(base[0], head[0], drafts)
    for draft in drafts:
        if draft.values and (message := draft.values.disturbance_message):
            draft.row.message = message
            # A disturbance meets both sides of a pair, so a pair's outcome stands.
            if not paired:
                _withdraw_change(draft.row, message)
    return JudgedRows(drafts, notes, sides.base.measured or not sides.head.measured)


def _prefer_pairs(unpaired: JudgedRows, paired: JudgedRows) -> JudgedRows:
    """Choose, case by case, between the rows from unpaired runs and those from pairs."""
    chosen, from_pairs, overruled = _by_case(unpaired.drafts), _by_case(paired.drafts), 0
    for key, drafts in from_pairs.items():
        outcomes = {draft.row.outcome for draft in chosen.get(key, ()) if draft.row.gated}
        rows = [draft.row for draft in drafts]
        if key not in chosen or _pairs_win(rows, outcomes):
            chosen[key] = drafts
            if "regressed" in outcomes and all(row.outcome != "regressed" for row in rows):
                overruled += 1
    uses_unpaired = any(drafts is not from_pairs.get(key) for key, drafts in chosen.items())
    notes = paired.notes + unpaired.notes if uses_unpaired else paired.notes
    notes = list(dict.fromkeys(notes))
    if overruled:
        notes.append(
            f"Pairs overrule {count(overruled, 'regression')} that unpaired runs of the head showed."
        )
    has_base = paired.has_base and (unpaired.has_base or not uses_unpaired)
    return JudgedRows([draft for drafts in chosen.values() for draft in drafts], notes, has_base)


def _pairs_win(paired: list[Row], unpaired: set[Outcome]) -> bool:
    """Whether a case's rows from pairs replace its unpaired ones, which have these outcomes.

    Enough pairs are better evidence of speed than any looks, but never undo a failure.
    """
    fills_a_gap = unpaired <= {"missing", "new"} and any(row.outcome != "missing" for row in paired)
    decisive = any(
        row.outcome == "broken" or (row.gated and not row.remeasure and (row.evidence or 0) >= MIN_PAIRS)
        for row in paired
    )
    return fills_a_gap or (decisive and "broken" not in unpaired)


def _by_case(drafts: list[Draft]) -> dict[CaseKey, list[Draft]]:
    cases: dict[CaseKey, list[Draft]] = defaultdict(list)
    for draft in drafts:
        cases[case_of(draft.row)].append(draft)
    return dict(cases)


def side_notes(name: str, side: CommitResults, other_environments: int) -> Iterator[str]:
    """Notes on what the base or the head lacks, and on what was left out of it."""
    if not side.measured:
        yield f"The {name} has no results."
    if other_environments:
        yield f"Left out {count(other_environments, 'run')} of the {name} from another environment."
    if side.uncounted_results:
        yield (
            f"Left out {count(side.uncounted_results, 'repeated result')} of the {name}: only the first "
            "measurements of a case count, as many as max_looks allows."
        )


def _allow_for_environments(base: Run, head: Run, drafts: list[Draft]) -> list[str]:
    """The note on differing environments. If the platforms differ, no change is blamed on the code."""
    differences = describe_differences(base.environment, head.environment)
    if not differences:
        return []
    if base.commit and head.commit and same_commit(base.commit, head.commit):
        return [
            f"Base and head are the same commit, so any change comes from the environment: {differences}."
        ]
    if platform := platform_differences(base.environment, head.environment):
        for draft in drafts:
            _withdraw_change(draft.row, f"the value changed, but so did the {platform[0]}")
            # On another device every case has other params, and looks as if it had been removed.
            if draft.row.outcome == "removed":
                draft.row.outcome = "missing"
        return [
            f"The environments differ, so a change cannot be blamed on the code: {differences}. "
            "Measure the base again in the head's environment."
        ]
    return [f"The environments differ, which may explain a change: {differences}."]


def _withdraw_change(row: Row, reason: str) -> None:
    """Make a row that changed `incomparable`, because something other than the code may be the cause."""
    if row.outcome in ("regressed", "improved", "unsure"):
        row.outcome, row.message, row.remeasure = "incomparable", reason, False
