"""Judging one testbed: the head's unpaired runs and its paired runs, on each of its platforms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from holdpace.cancellation import checkpoint
from holdpace.comparison.absolute_limits import hold_to_limits
from holdpace.comparison.commit_results import combine, declared_cases, split_pairs
from holdpace.comparison.confounders import allow_for_confounders, withdraw
from holdpace.comparison.drafting import draft_rows
from holdpace.comparison.environments import Environment, platform_differences, platform_key
from holdpace.comparison.failure_history import Attempts
from holdpace.comparison.gaps import Gap
from holdpace.comparison.left_out import leaves_all_out, left_out_by
from holdpace.comparison.lost_requests import fail_lost_requests
from holdpace.comparison.merging import fold_fixed, merge_platforms, prefer_pairs
from holdpace.comparison.rows import Draft, History, SeriesKey, Sides
from holdpace.comparison.rule_dispatch import judge_against_itself, judge_drafts
from holdpace.comparison.run_choice import by_platform, nearest_results
from holdpace.comparison.run_notes import case_notes, environment_notes, left_out_note, side_notes
from holdpace.comparison.series_history import NO_PAST
from holdpace.comparison.spellings import Spellings, has_other_spellings, spellings_in
from holdpace.comparison.stand_ins import mark_awaited, mark_stand_ins
from holdpace.comparison.suspect_rows import hold_up_suspect_rows
from holdpace.comparison.unread_parts import are_both_cut, changed_unread, hold_up_new_rows, unread_notes
from holdpace.schema import CaseKey, Rule, Run, same_commit
from holdpace.text import count


@dataclass(frozen=True)
class TestbedRuns:
    """The runs of base and head on one testbed, oldest first, and all else that is known there."""

    base: Sequence[Run]
    head: Sequence[Run]
    history: History = field(default_factory=dict)
    notes: Sequence[str] = ()
    project_rules: Sequence[Rule] = ()
    attempts: Mapping[CaseKey, Attempts] = field(default_factory=dict)
    """For the cases that failed on either side."""
    has_stand_in: bool = False
    """`base` holds the runs of an ancestor, as the base has none."""
    expects_base: bool = False
    """A pass has to wait for what the base lacks."""
    may_lack_shards: bool = True
    """A case that earlier commits have and the base lacks may be late. Otherwise the base removed it."""
    matrix: Collection[str] = ()
    """The platforms, by their keys, on which the commits before the base were measured side by side."""
    successor: Sequence[Run] = ()
    """Each case's results at the default branch's next commit that has it, where the base has none."""
    next_but_one: Sequence[Run] = ()
    """The same at the commit after that."""
    remeasured_base: Sequence[Run] = ()
    """The base as the head's own pull request measured it. It is no baseline, but shows a moved machine."""
    base_gap: Gap | None = None
    """Why `base` can decide nothing."""
    base_doubt: Gap | None = None
    """Why `base` can fail the head, and not pass it."""
    stand_in_gap: Gap | None = None
    """Why earlier commits can decide nothing in a row for which `base` has no result."""
    earlier_definitions: Mapping[CaseKey, str] = field(default_factory=dict)
    """For the cases that `base` has no value of, the definition with which each last worked."""
    untouched_by_base: Collection[CaseKey] = ()
    """The cases that `base` left out for their paths, as did all commits since their last result."""
    is_itself: bool = False
    """`base` and `head` are the very same runs."""


@dataclass(frozen=True)
class JudgedRows:
    """One testbed's rows with their outcomes, the notes on them, and the gaps that belong to no row."""

    drafts: list[Draft]
    notes: list[str]
    gaps: set[Gap]


def judge_testbed(name: str | None, runs: TestbedRuns, only_threshold: bool) -> JudgedRows:
    """Judge the head's unpaired runs against the base and its paired runs alone, and merge the two."""
    if leaves_all_out(runs.head):
        return JudgedRows([], [], set())
    runs = _in_one_spelling(runs)
    paired = [run for run in runs.head if run.paired]
    unpaired = [run for run in runs.head if not any(run is each for each in paired)]
    judged = []
    if unpaired or not paired:
        groups = by_platform(unpaired) or [[]]
        judged.append(_merge([_judge(name, runs, runs.base, head, only_threshold) for head in groups]))
    if paired:
        # Pairs bring the true base, and its rules.
        own = replace(
            runs,
            head=paired,
            successor=(),
            next_but_one=(),
            base_gap=None,
            base_doubt=None,
            stand_in_gap=None,
        )
        sides = map(split_pairs, by_platform(paired))
        judged.append(_merge([_judge(name, own, *each, only_threshold, paired=True) for each in sides]))
    merged = judged[0] if len(judged) == 1 else _prefer_pairs(*judged)
    return JudgedRows(merged.drafts, list(dict.fromkeys([*runs.notes, *merged.notes])), merged.gaps)


def _judge(
    name: str | None,
    runs: TestbedRuns,
    all_base: Sequence[Run],
    head: list[Run],
    only_threshold: bool,
    paired: bool = False,
) -> JudgedRows:
    """Judge the head's runs of one platform."""
    environment = head[0].environment if head else {}
    base, left_out = (list(all_base), 0) if paired else nearest_results(all_base, environment)
    sides = Sides(
        testbed=name,
        base=combine(base),
        head=replace(combine(head), declared=declared_cases(runs.head), left_out=left_out_by(runs.head)),
        base_environment=base[0].environment if base else environment,
        head_environment=environment,
        # The base's rules, so that a change cannot loosen the gate that it has to pass.
        run_rules=_distinct([run.rules for run in all_base if run.rules]),
        project_rules=runs.project_rules,
        head_rules=_distinct([run.head_rules or run.rules for run in head]),
        history=_with_own_runs_of_base(name, runs, environment) if paired else runs.history,
        attempts=runs.attempts,
        has_stand_in=runs.has_stand_in and not paired,
        may_lack_shards=runs.may_lack_shards,
        untouched_by_base=runs.untouched_by_base,
        paired=paired,
        measured_alone=[each for run in runs.base for each in run.results if each.metrics] if paired else (),
    )
    drafts = list(draft_rows(sides))
    checkpoint()
    for draft in drafts:
        draft.paired, draft.has_stand_in = paired, sides.has_stand_in
    if runs.is_itself:
        judge_against_itself(drafts)
    else:
        judge_drafts(drafts, only_threshold=only_threshold)

    checkpoint()
    commits = [side[0].commit for side in (base, head) if side and side[0].commit]
    is_same_commit = len(commits) == 2 and same_commit(*commits)
    successor, next_but_one, remeasured_base = (
        combine([run for run in newer if not platform_differences(run.environment, environment)])
        for newer in (runs.successor, runs.next_but_one, runs.remeasured_base)
    )
    # Where the base of a pair gave no value, that commit's own runs are no stand-in.
    own = set() if runs.has_stand_in else {case.key for case in sides.measured_alone}
    others = (draft for draft in drafts if draft.key not in own)
    mark_stand_ins(others, sides, runs.earlier_definitions, runs.stand_in_gap)
    if runs.expects_base:
        mark_awaited(drafts, sides, successor, next_but_one)
    allow_for_confounders(drafts, sides, successor, remeasured_base, is_same_commit=is_same_commit)
    for draft in drafts if not paired and platform_key(environment) in runs.matrix else ():
        # Such rows are not left out for those of a platform that the base has.
        if draft.gap is Gap.OTHER_PLATFORM and draft.row.rule:
            draft.gap = Gap.LATE_PLATFORM
    fail_lost_requests(drafts)
    hold_up_suspect_rows(drafts)
    hold_up_new_rows(drafts, base, head)
    if runs.base_gap:
        for draft in drafts:
            withdraw(draft, runs.base_gap, runs.base_gap.reason)
    hold_to_limits(drafts)
    unread = changed_unread(drafts, sides)
    notes = [
        *side_notes("base", sides.base, left_out),
        *side_notes("head", sides.head, 0),
        *case_notes(sides),
        *unread_notes(unread),
    ]
    notes += environment_notes(sides, is_same_commit) if base and head else ()
    has_base = sides.base.measured or not sides.head.measured
    gaps = (
        runs.base_doubt if has_base else Gap.NO_BASE,
        Gap.UNREAD_NUMBER if unread else None,
        Gap.CUT_SIDES if are_both_cut(base, head) else None,
    )
    return JudgedRows(fold_fixed(drafts), notes, {gap for gap in gaps if gap})


def _in_one_spelling(runs: TestbedRuns) -> TestbedRuns:
    """The runs with equal units and settings spelt alike: as the history has them, or else the base."""
    params, metrics = spellings_in([*runs.base, *runs.head])
    params.update(key.params for key in runs.history)
    metrics.update((key.metric, key.unit) for key in runs.history)
    if not has_other_spellings(params, metrics):
        return runs

    def spelt(side: Sequence[Run], known: Spellings) -> list[Run]:
        cases = {result.key for run in side for result in run.results}
        return [known.applied_to(run, cases) for run in side]

    stored = Spellings()
    for key in runs.history:
        stored.add((key.benchmark, key.params), [(key.metric, key.unit)])
    base = spelt(runs.base, stored)
    head = spelt(spelt(runs.head, stored), Spellings().add_runs(base))
    # Only the head may have a card as a param, or rules that keep its units.
    of_head = Spellings().add_runs(head)
    return replace(
        runs,
        base=spelt(base, of_head),
        head=head,
        successor=spelt(runs.successor, of_head),
        next_but_one=spelt(runs.next_but_one, of_head),
        remeasured_base=spelt(runs.remeasured_base, of_head),
    )


def _with_own_runs_of_base(name: str | None, runs: TestbedRuns, environment: Environment) -> History:
    """The history for pairs. Where their base gave no value, that commit's own runs are the next best."""
    results = (each for run in runs.head for each in run.results)
    lacking = {each.key for each in results if each.base and each.base.status != "ok"}
    if not lacking:
        return runs.history
    history, own = dict(runs.history), combine(nearest_results(runs.base, environment)[0]).cases
    for key in lacking & own.keys():
        for metric, looks in own[key].metrics.items():
            series = SeriesKey(name, *key, metric, looks.unit, looks.better)
            past = history.get(series, NO_PAST).followed_by(looks.value, platform_key(own[key].environment))
            history[series] = past._replace(gated=looks.gated)
    return history


def _distinct(lists: list[list[Rule]]) -> list[list[Rule]]:
    return [rules for at, rules in enumerate(lists) if rules not in lists[:at]]


def _merge(platforms: list[JudgedRows]) -> JudgedRows:
    drafts, left_out = merge_platforms([each.drafts for each in platforms])
    notes = [left_out_note("head", left_out)] if left_out else []
    notes += [note for each in platforms for note in each.notes]
    return JudgedRows(drafts, notes, {gap for each in platforms for gap in each.gaps})


def _prefer_pairs(unpaired: JudgedRows, paired: JudgedRows) -> JudgedRows:
    drafts, overruled = prefer_pairs(unpaired.drafts, paired.drafts)
    used = [paired, unpaired] if any(not draft.paired for draft in drafts) else [paired]
    notes = [note for each in used for note in each.notes]
    if overruled:
        notes.append(
            f"Pairs overrule {count(overruled, 'regression')} that unpaired runs of the head showed."
        )
    return JudgedRows(drafts, notes, {gap for each in used for gap in each.gaps})
