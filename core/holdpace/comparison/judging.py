"""From the runs of two commits to a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from holdpace.comparison.combining import Side, combine, unpair
from holdpace.comparison.environments import describe_differences, pick_environments, platform_differences
from holdpace.comparison.rows import Draft, History, Sides, draft_rows
from holdpace.comparison.table import Comparison, quoted
from holdpace.comparison.verdict import decide, geometric_mean, worst_first
from holdpace.comparison.weighing import describe_rules, weigh
from holdpace.errors import HoldpaceError
from holdpace.schema import Run
from holdpace.text import count

RuleChoice = Literal["auto", "threshold"]


@dataclass(frozen=True)
class Testbed:
    """All that is known on one testbed. Runs come oldest first."""

    base: Sequence[Run]
    head: Sequence[Run]
    history: History
    notes: Sequence[str] = ()


def compare(base: Run | Sequence[Run], head: Run | Sequence[Run], *, rule: RuleChoice = "auto") -> Comparison:
    """Compare the runs of one commit with those of another, each given oldest first.

    Testbeds are compared apart. Where the head has paired runs, they bring their own base.
    `rule="threshold"` judges every row by the fixed threshold, whatever else is known.
    """
    bases, heads = ([runs] if isinstance(runs, Run) else list(runs) for runs in (base, head))
    named = {run.testbed for run in bases + heads if run.testbed}
    # A file that names no testbed is taken to be from the other file's.
    unnamed = next(iter(named)) if len(named) == 1 else None

    def on(testbed: str | None, runs: list[Run]) -> list[Run]:
        return [run for run in runs if (run.testbed or unnamed) == testbed]

    names = {run.testbed or unnamed for run in bases + heads}
    return compare_testbeds(
        {name: Testbed(on(name, bases), on(name, heads), {}) for name in names},
        _commit_of([run.commit for run in bases] + [run.base_commit for run in heads if run.paired], "base"),
        _commit_of([run.commit for run in heads], "head"),
        rule,
    )


def compare_testbeds(
    testbeds: Mapping[str | None, Testbed], base_commit: str | None, head_commit: str | None, rule: RuleChoice
) -> Comparison:
    drafts: list[Draft] = []
    notes: list[str] = []
    has_base = bool(testbeds)
    for name in sorted(testbeds, key=str):
        sides, own, remarks = _judge_testbed(name, testbeds[name], rule)
        drafts += own
        notes += [f"Testbed {quoted(name)}: {text}" if len(testbeds) > 1 else text for text in remarks]
        has_base &= sides.base.measured or not sides.head.measured
    drafts.sort(key=lambda draft: worst_first(draft.row))
    rows = [draft.row for draft in drafts]
    verdict, summary = decide(drafts, has_base)
    return Comparison(
        verdict=verdict,
        summary=summary,
        rule=describe_rules(rows),
        base_commit=base_commit,
        head_commit=head_commit,
        testbeds=sorted(name for name in testbeds if name),
        geometric_mean=geometric_mean(rows),
        notes=notes,
        rows=rows,
    )


def _commit_of(commits: list[str | None], side: str) -> str | None:
    known = [commit for commit in commits if commit]
    longest = max(known, key=len, default="")
    for commit in known:
        if not longest.startswith(commit):
            raise HoldpaceError(f"the {side} must be one commit, but its runs name {longest} and {commit}")
    return longest or None


def _judge_testbed(
    name: str | None, testbed: Testbed, rule: RuleChoice
) -> tuple[Sides, list[Draft], list[str]]:
    paired = [run for run in testbed.head if run.paired]
    if paired:
        _, head_runs = pick_environments([], paired)
        base_runs, left_out = [unpair(run) for run in head_runs], (0, len(paired) - len(head_runs))
    else:
        base_runs, head_runs = pick_environments(testbed.base, testbed.head)
        left_out = len(testbed.base) - len(base_runs), len(testbed.head) - len(head_runs)
    # The base's rules, so that a change cannot loosen the gate that it has to pass.
    rules = base_runs[0].rules if base_runs else []
    sides = Sides(name, combine(base_runs), combine(head_runs), rules, {} if paired else testbed.history)
    drafts = list(draft_rows(sides))
    weigh(drafts, paired=bool(paired), only_threshold=rule == "threshold")

    notes = [
        *testbed.notes,
        *_side_notes("base", sides.base, left_out[0]),
        *_side_notes("head", sides.head, left_out[1]),
    ]
    if base_runs and head_runs:
        notes += _allow_for_environments(base_runs[0], head_runs[0], drafts)
    for draft in drafts:
        evidence = draft.evidence
        if evidence and (cause := evidence.head.disturbed or (evidence.base and evidence.base.disturbed)):
            draft.row.message = f"measured while the device was disturbed: {cause}"
            # Both sides of a pair suffer alike.
            if not paired:
                _blame_nobody(draft, draft.row.message)
    return sides, drafts, notes


def _side_notes(name: str, side: Side, other_environments: int) -> Iterator[str]:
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
    if base.commit and head.commit and base.commit.startswith(head.commit[: len(base.commit)]):
        return [f"One commit in two environments, so a change is not the code's: {differences}."]
    if platform := platform_differences(base.environment, head.environment):
        for draft in drafts:
            _blame_nobody(draft, f"moved, but the {platform[0]} differs too")
        return [
            f"The environments differ, so no change is put down to the code: {differences}. "
            "Measure the base again to decide."
        ]
    return [f"The environments differ, which may explain a change: {differences}."]


def _blame_nobody(draft: Draft, message: str) -> None:
    row = draft.row
    if row.outcome in ("regressed", "improved", "unsure"):
        row.outcome, row.message, row.remeasure = "incomparable", message, False
