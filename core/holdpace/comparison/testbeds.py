"""Judging one testbed: its plain runs, its paired runs, and what the environment may be to blame for."""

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
from holdpace.comparison.rule_dispatch import weigh
from holdpace.comparison.table import case_of
from holdpace.schema import CaseKey, Rule, Run, same_commit
from holdpace.statistics import MIN_PAIRS
from holdpace.text import count


@dataclass(frozen=True)
class Testbed:
    """All that is known on one testbed. Runs come oldest first."""

    base: Sequence[Run]
    head: Sequence[Run]
    history: History = field(default_factory=dict)
    notes: Sequence[str] = ()
    project_rules: Sequence[Rule] = ()


@dataclass(frozen=True)
class Judged:
    drafts: list[Draft]
    notes: list[str]
    has_base: bool


def judge_testbed(name: str | None, testbed: Testbed, only_threshold: bool) -> Judged:
    paired_runs: list[Run] = []
    plain_runs: list[Run] = []
    for run in testbed.head:
        (paired_runs if run.paired else plain_runs).append(run)
    judged = []
    if plain_runs or not paired_runs:
        base, head = pick_environments(testbed.base, plain_runs)
        left_out = len(testbed.base) - len(base), len(plain_runs) - len(head)
        judged.append(
            _judge(name, base, head, testbed.history, left_out, testbed.project_rules, only_threshold)
        )
    if paired_runs:
        _, kept = pick_environments([], paired_runs)
        left_out = 0, len(paired_runs) - len(kept)
        judged.append(_judge(name, *split_pairs(kept), None, left_out, testbed.project_rules, only_threshold))
    whole = judged[0] if len(judged) == 1 else _prefer_pairs(*judged)
    return Judged(whole.drafts, [*testbed.notes, *whole.notes], whole.has_base)


def _judge(
    name: str | None,
    base: list[Run],
    head: list[Run],
    history: History | None,
    left_out: tuple[int, int],
    project_rules: Sequence[Rule],
    only_threshold: bool,
) -> Judged:
    """Pairs have no history."""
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
    weigh(drafts, paired=paired, only_threshold=only_threshold)
    notes = [*side_notes("base", sides.base, left_out[0]), *side_notes("head", sides.head, left_out[1])]
    if base and head:
        notes += _allow_for_environments(base[0], head[0], drafts)
    for draft in drafts:
        evidence = draft.evidence
        if evidence and (cause := evidence.head.disturbed or (evidence.base and evidence.base.disturbed)):
            draft.row.message = f"measured while the device was disturbed: {cause}"
            # Both sides of a pair suffer alike.
            if not paired:
                _blame_nobody(draft, draft.row.message)
    return Judged(drafts, notes, sides.base.measured or not sides.head.measured)


def _prefer_pairs(plain: Judged, paired: Judged) -> Judged:
    """Case by case. Enough pairs are better evidence of speed than any looks, and never undo a failure."""
    chosen, of_pairs, overruled = _by_case(plain.drafts), _by_case(paired.drafts), 0
    for key, drafts in of_pairs.items():
        outcomes = {draft.row.outcome for draft in chosen.get(key, ()) if draft.row.gated}
        decisive = any(
            row.outcome == "broken" or (row.gated and not row.remeasure and (row.evidence or 0) >= MIN_PAIRS)
            for row in (draft.row for draft in drafts)
        )
        fills_a_gap = outcomes <= {"missing", "new"} and any(d.row.outcome != "missing" for d in drafts)
        if key not in chosen or fills_a_gap or (decisive and "broken" not in outcomes):
            chosen[key] = drafts
            overruled += "regressed" in outcomes and all(d.row.outcome != "regressed" for d in drafts)
    plain_used = any(drafts is not of_pairs.get(key) for key, drafts in chosen.items())
    notes = list(dict.fromkeys([*paired.notes, *(plain.notes if plain_used else ())]))
    if overruled:
        notes.append(
            f"Pairs overrule {count(overruled, 'regression')} that unpaired runs of the head showed."
        )
    rows = [draft for drafts in chosen.values() for draft in drafts]
    return Judged(rows, notes, paired.has_base and (plain.has_base or not plain_used))


def _by_case(drafts: list[Draft]) -> dict[CaseKey, list[Draft]]:
    cases: dict[CaseKey, list[Draft]] = defaultdict(list)
    for draft in drafts:
        cases[case_of(draft.row)].append(draft)
    return dict(cases)


def side_notes(name: str, side: CommitResults, other_environments: int) -> Iterator[str]:
    if not side.measured:
        yield f"The {name} has no results."
    if other_environments:
        yield f"Left out {count(other_environments, 'run')} of the {name} from another environment."
    if side.uncounted_results:
        later = count(side.uncounted_results, "later result")
        yield f"Left out {later} of the {name}: only the first looks at a case decide (max_looks)."


def _allow_for_environments(base: Run, head: Run, drafts: list[Draft]) -> list[str]:
    differences = describe_differences(base.environment, head.environment)
    if not differences:
        return []
    if base.commit and head.commit and same_commit(base.commit, head.commit):
        return [f"One commit in two environments, so a change is not the code's: {differences}."]
    if platform := platform_differences(base.environment, head.environment):
        for draft in drafts:
            _blame_nobody(draft, f"moved, but the {platform[0]} differs too")
            # On another device every case has other params, and looks as if it had been removed.
            if draft.row.outcome == "removed":
                draft.row.outcome = "missing"
        return [
            f"The environments differ, so no change is put down to the code: {differences}. "
            "Measure the base again to decide."
        ]
    return [f"The environments differ, which may explain a change: {differences}."]


def _blame_nobody(draft: Draft, message: str) -> None:
    row = draft.row
    if row.outcome in ("regressed", "improved", "unsure"):
        row.outcome, row.message, row.remeasure = "incomparable", message, False
