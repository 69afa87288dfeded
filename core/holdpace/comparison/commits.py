"""Comparing the runs of two commits, on all their testbeds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from holdpace.cancellation import checkpoint
from holdpace.comparison.confounders import allow_for_machine_in_mean
from holdpace.comparison.cut_numbers import hold_up_cut_numbers
from holdpace.comparison.explanations import add_causes
from holdpace.comparison.gaps import Gap
from holdpace.comparison.left_out import leaves_all_out, left_out_by, left_out_notes
from holdpace.comparison.misleading_values import (
    allow_for_rounding,
    fail_vanished_times,
    hold_up_grown_errors,
    hold_up_old_samples,
)
from holdpace.comparison.old_agents import lack_base_suite
from holdpace.comparison.rows import Draft
from holdpace.comparison.rule_dispatch import describe_rules, judge_means
from holdpace.comparison.rules import Muted, mute_rows, muting_notes, summarise_hidden
from holdpace.comparison.table import Comparison, Row, quoted
from holdpace.comparison.testbeds import TestbedRuns, judge_testbed
from holdpace.comparison.unmatched_rules import unmatched_rule_notes
from holdpace.comparison.verdict import decide, geometric_mean, worst_first
from holdpace.errors import HoldpaceError
from holdpace.schema import Run

RuleChoice = Literal["auto", "threshold"]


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
        {name: TestbedRuns(on(name, bases), on(name, heads)) for name in names},
        _commit_of([run.commit for run in bases] + [run.base_commit for run in heads if run.paired], "base"),
        _commit_of([run.commit for run in heads], "head"),
        rule,
    )


def compare_testbeds(
    testbeds: Mapping[str | None, TestbedRuns],
    base_commit: str | None,
    head_commit: str | None,
    rule: RuleChoice,
    muted: Muted | None = None,
) -> Comparison:
    """Judge each testbed apart, and add all their rows up to one verdict."""
    drafts: list[Draft] = []
    means: list[Draft] = []
    notes: list[str] = []
    hidden: list[Row] = []
    left_out = Counter[str]()
    gaps = set[Gap]() if testbeds else {Gap.NO_BASE}
    for name in sorted(testbeds, key=str):
        checkpoint()
        judged = judge_testbed(name, testbeds[name], only_threshold=rule == "threshold")
        fail_vanished_times(judged.drafts)
        hold_up_cut_numbers(judged.drafts, testbeds[name].base, testbeds[name].head)
        hold_up_grown_errors(judged.drafts)
        hold_up_old_samples(judged.drafts)
        add_causes((draft.row for draft in judged.drafts), testbeds[name].head)
        drafts += judged.drafts
        not_due = left_out_by(testbeds[name].head)
        left_out.update(case.reason for case in not_due.values())
        own = [*left_out_notes(not_due), *judged.notes]
        notes += [f"Testbed {quoted(name)}: {text}" if len(testbeds) > 1 else text for text in own]
        gaps |= judged.gaps
        if lack_base_suite(testbeds[name].head):
            gaps.add(Gap.BASE_SUITE_UNREAD)
        # Muted after they are judged, so that a mute changes no row's outcome, and what it hides is known.
        hidden += mute_rows((draft.row for draft in judged.drafts), muted) if muted else []
        means += _means_of(judged.drafts)
    runs = [run for each in testbeds.values() for run in (*each.base, *each.head)]
    notes += unmatched_rule_notes(runs, (rule for each in testbeds.values() for rule in each.project_rules))
    drafts.sort(key=lambda draft: worst_first(draft.row))
    rows = [draft.row for draft in drafts]
    how_decided = describe_rules(rows)
    allow_for_rounding(drafts)
    nothing_is_due = bool(testbeds) and all(leaves_all_out(runs.head) for runs in testbeds.values())
    decision = decide(drafts, means, gaps, left_out=left_out.total(), nothing_is_due=nothing_is_due)
    return Comparison(
        verdict=decision.verdict,
        summary=f"{decision.summary}; {summarise_hidden(hidden)}" if hidden else decision.summary,
        reason=decision.reason,
        rule=how_decided,
        base_commit=base_commit,
        head_commit=head_commit,
        testbeds=sorted(name for name in testbeds if name),
        geometric_mean=geometric_mean(rows),
        means=[mean.row for mean in means],
        notes=[*muting_notes(hidden), *notes, *decision.notes],
        left_out=left_out,
        rows=rows,
    )


def _means_of(drafts: list[Draft]) -> list[Draft]:
    """Judge one testbed's geometric mean. If it needs another look, so do its rows, unless one has failed."""
    means = judge_means(drafts)
    for mean, of_rows in means:
        allow_for_machine_in_mean(mean, of_rows)
        if mean.row.remeasure and not any(draft.row.outcome == "regressed" for draft in of_rows):
            for draft in of_rows:
                draft.row.remeasure = True
    return [mean for mean, _ in means]


def _commit_of(commits: list[str | None], side: str) -> str | None:
    """The longest spelling of the one commit that a side's runs name."""
    known = [commit for commit in commits if commit]
    longest = max(known, key=len, default="")
    for commit in known:
        if not longest.startswith(commit):
            raise HoldpaceError(f"the {side} must be one commit, but its runs name {longest} and {commit}")
    return longest or None
