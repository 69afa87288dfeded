"""Gathering all that a comparison needs on one testbed: the runs that count, a stand-in, and the history."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from holdpace.comparison.environments import platform_key
from holdpace.comparison.failure_history import Attempts
from holdpace.comparison.gaps import Gap
from holdpace.comparison.left_out import leaves_all_out, left_out_by
from holdpace.comparison.table import name_some, quoted
from holdpace.comparison.testbeds import TestbedRuns
from holdpace.schema import EXIT_STATUS, CaseKey, Run, UploadedRun, same_commit
from holdpace.text import count
from holdpace_service.comparisons.baselines import Baselines, baseline_runs
from holdpace_service.comparisons.lineage import Lineage
from holdpace_service.comparisons.stacks import runs_of_own_base, untouched_by
from holdpace_service.history.ancestry import named_ancestors
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit
from holdpace_service.runs.reader import RunReader
from holdpace_service.runs.store import is_ancestor_after, is_on_default_branch, runs_of_commit


@dataclass(frozen=True)
class SelectedRuns:
    """The stored runs that were chosen as the base or as the head, with notes for the reader."""

    reader: RunReader
    commit: Commit
    notes: list[str]
    single: UploadedRun | None = None
    """Set if the side is one run, and not all of a commit's."""

    @property
    def is_one_run(self) -> bool:
        return self.single is not None

    @property
    def testbeds(self) -> Collection[str]:
        return [self.single.testbed] if self.single else self.reader.index(self.commit).by_testbed

    def on(self, testbed: str) -> list[UploadedRun]:
        """Load its runs on one testbed."""
        if self.single:
            return [self.single] if self.single.testbed == testbed else []
        return self.reader.on_testbed(self.commit, testbed)


def runs_on_testbed(
    connection: Connection,
    project: Project,
    name: str,
    base: SelectedRuns | None,
    head: SelectedRuns,
    base_branch: str | None,
    *,
    is_default_base: bool,
) -> tuple[TestbedRuns, Commit | None]:
    """Gather one testbed's runs and history, and the ancestor that stands in for the base, if any."""
    all_heads = head.on(name)
    of_this_base = [
        run
        for run in all_heads
        if base and not base.is_one_run and run.base_commit and same_commit(base.commit.id, run.base_commit)
    ]
    heads, notes = _comparable_heads(connection, project, all_heads, of_this_base, head.is_one_run)
    if base is None:
        return TestbedRuns([], heads, notes=notes), None
    hints = next((run.base_ancestors for run in of_this_base if run.base_ancestors), [])
    hints = hints or next((_older_than(base.commit, run.ancestors) for run in heads if run.ancestors), [])
    only_pairs = bool(heads) and all(run.paired for run in heads)
    if only_pairs and _pairs_suffice(heads):
        return TestbedRuns([], heads, notes=notes), None
    unpaired = [run for run in base.on(name) if not run.paired]
    if only_pairs:
        lineage = Lineage(connection, project, name, base.commit, head.commit, hints)
        attempts = lineage.attempts(_failing(heads))
        runs = TestbedRuns(baseline_runs(unpaired), heads, lineage.history(), notes, attempts=attempts)
        return replace(runs, expects_base=True), None
    if base.is_one_run:
        # Two single runs are compared with each other, and with no history.
        return TestbedRuns(unpaired, heads, notes=notes, is_itself=_are_same(unpaired, heads)), None

    bases, stand_in, skipped = baseline_runs(unpaired), None, list[Commit]()
    if left_out := len(unpaired) - len(bases):
        notes.append(f"Left out {count(left_out, 'run')} of the base that measured a pull request.")
    if not bases and (found := Baselines(connection, project).nearest_measured(base.commit, hints, name)):
        stand_in, bases, skipped = found
        names = name_some(commit.id[:12] for commit in (base.commit, *skipped))
        notes.append(
            f"The base has no run here, so the baseline is its nearest measured ancestor, "
            f"{quoted(stand_in.id[:12])}. A change may come from the commits that it skips ({names}): "
            "measure the base to settle that."
        )
    if not bases:
        return TestbedRuns([], heads, notes=notes), None

    lineage = Lineage(
        connection, project, name, stand_in or base.commit, head.commit, [] if stand_in else hints
    )
    runs = TestbedRuns(bases, heads, lineage.history(), notes, attempts=_attempts(lineage, bases, heads))
    numbers = {run.pull_request for run in heads} - {None}
    used = {run.id for run in bases}
    again = [run for run in unpaired if run.pull_request in numbers and not run.merge_commit]
    again = [run for run in again if run.id not in used]
    runs = replace(runs, may_lack_shards=lineage.may_be_sharded, matrix=lineage.matrix, remeasured_base=again)
    branches = {base_branch, *(run.base_branch for run in of_this_base)} - {None}
    platforms = {platform_key(run.environment) for run in heads}
    lacking = _without_values(runs)
    defined = {each.key for run in heads for each in run.results if each.definition} if lacking else set()
    runs = replace(runs, earlier_definitions=lineage.last_definitions(lacking & defined))
    # A commit of the default branch is itself what comes after its base.
    has_landed = bool(stand_in or lacking) and is_on_default_branch(connection, project, head.commit)
    # A push is the change from the last measured commit. No other base may be skipped for it.
    parents = (name for run in heads for name in (*run.parents, *run.ancestors[:1]))
    is_own_base = (
        is_default_base or of_this_base or any(same_commit(base.commit.id, each) for each in parents)
    )
    is_push = has_landed and bool(is_own_base)
    if stand_in:
        if not branches and has_landed:
            branches = {project.default_branch}
        gap = _doubt_of_stand_in(connection, project, lineage, [base.commit, *skipped, stand_in], branches)
        cases = {result.key for run in heads for result in run.results}
        successor, next_but_one = lineage.next_results(cases, platforms)
        of_skipped = (runs_of_commit(connection, project, each, name) for each in (base.commit, *skipped))
        known = {(series.benchmark, series.params) for series in runs.history}
        known.update(result.key for run in bases for result in run.results)
        waits = not (is_push or all(_left_all_out(each, cases & known) for each in of_skipped))
        runs = replace(
            runs, has_stand_in=True, expects_base=waits, successor=successor, next_but_one=next_but_one
        )
        # Outside a pull request, the commands name the commit at which the head left the default branch.
        if gap is Gap.UNPLACED_BASE and of_this_base and not numbers:
            return replace(runs, base_doubt=gap), stand_in
        return replace(runs, base_gap=gap), stand_in
    if any(run.pull_request and run.id == each.id for run in heads for each in bases):
        return replace(runs, base_gap=Gap.OWN_BASE), None
    if lacking:
        successor, next_but_one = lineage.next_results(lacking, platforms)
        runs = replace(runs, expects_base=not is_push, successor=successor, next_but_one=next_but_one)
    runs = replace(runs, untouched_by_base=untouched_by(connection, project, bases, heads))
    if all(run.pull_request or run.branch != project.default_branch for run in bases):
        gap = _doubt_of_stand_in(connection, project, lineage, [base.commit], branches)
        runs = replace(runs, stand_in_gap=gap)
    return replace(runs, is_itself=_are_same(bases, heads)), None


def _attempts(lineage: Lineage, bases: Sequence[Run], heads: Sequence[Run]) -> dict[CaseKey, Attempts]:
    """How what failed on either side, as a whole or in part, fared around the base."""
    in_part = _failed_in_part([*bases, *heads])
    ran = {each.key for run in bases for each in run.results if each.status != "skipped"}
    lacking = {case for case, _ in in_part} - ran
    attempts = lineage.attempts(_failing([*bases, *heads]) | lacking)
    last = {each for each in _failed_in_part(lineage.last_runs(lacking)) if each[0] in lacking}
    # A command that ended early may not have reached the benchmark.
    below = {(case, name) for case, name in in_part if (case, name) in last or (case, EXIT_STATUS) in last}
    for case, printed in lineage.printed_attempts(in_part, _failed_in_part(bases), below).items():
        attempts[case] = attempts.get(case, Attempts())._replace(printed=printed)
    return attempts


def _left_all_out(runs: Sequence[UploadedRun], cases: Collection[CaseKey]) -> bool:
    """Whether a commit that is no baseline was pushed to the default branch, and none of the cases was due.

    An empty run may be of another suite than theirs.
    """
    on_branch = (run for run in runs if run.pull_request is None)
    pushes = [run for run in on_branch if all(case.event != "nightly" for case in run.left_out or ())]
    return leaves_all_out(pushes) and left_out_by(pushes).keys() >= set(cases)


def _without_values(runs: TestbedRuns) -> set[CaseKey]:
    """The head's cases that are not new, and for which the base has no value, or has only some."""
    whole: dict[CaseKey, set[str]] = defaultdict(set)
    for each in (each for run in runs.base for each in run.results if each.metrics and not each.failures):
        whole[each.key].update(metric.name for metric in each.metrics)
    lacking = {
        each.key
        for run in runs.head
        for each in run.results
        if each.key not in whole or any(metric.name not in whole[each.key] for metric in each.metrics)
    }
    if not lacking:
        return lacking
    failed = {key for key, attempts in runs.attempts.items() if attempts.before}
    return lacking & (failed | {(key.benchmark, key.params) for key in runs.history})


def _are_same(bases: list[UploadedRun], heads: list[UploadedRun]) -> bool:
    return {run.id for run in bases} == {run.id for run in heads}


def _doubt_of_stand_in(
    connection: Connection, project: Project, lineage: Lineage, line: list[Commit], branches: set[str | None]
) -> Gap | None:
    """Why the base is not known to be on the default branch. `line` leads from the base to its stand-in.

    `branches` are those that the base is said to be on. The history goes before that.
    """
    base, stand_in = line[0], line[-1]
    on_branch = [is_on_default_branch(connection, project, commit) for commit in line]
    if on_branch[0] or (lineage.position and is_ancestor_after(connection, project, base, lineage.position)):
        return None
    # A skipped commit is in the history if its run left every case out.
    later = [run for run in lineage.later_runs if not any(same_commit(run.commit, each.id) for each in line)]
    named = named_ancestors(connection, [run for run in later if run.commit == later[0].commit])
    is_bypassed = any(same_commit(stand_in.id, name) for names in named.values() for name in names)
    # A fast-forward or a merge queue puts commits on the default branch whose runs name another.
    if branches - {project.default_branch} or is_bypassed or (False in on_branch and not branches):
        return Gap.STACKED_BASE
    return None if branches else Gap.UNPLACED_BASE


def _pairs_suffice(heads: Sequence[Run]) -> bool:
    """Pairs need other runs only to weigh a failure, to stand in for a base, or to tell what is missing."""
    skips = any(each.base and each.base.status == "skipped" for run in heads for each in run.results)
    return not (skips or _failing(heads)) and any(run.cases is not None for run in heads)


def _failing(runs: Sequence[Run]) -> set[CaseKey]:
    """The cases that failed in any launch, on either side of a pair."""
    return {
        result.key
        for run in runs
        for result in run.results
        for side in (result, result.base)
        if side and (side.failed or side.failed_launches)
    }


def _comparable_heads(
    connection: Connection,
    project: Project,
    runs: list[UploadedRun],
    of_this_base: list[UploadedRun],
    is_one_run: bool,
) -> tuple[list[UploadedRun], list[str]]:
    """Pick the head's runs that can be compared with this base, with notes on the others.

    Pairs and test merges mean something only beside their own base, but their failures still count.
    """
    is_merged = any(run.merge_commit for run in of_this_base)
    kept, left_out, notes = [], [], []
    for run in runs:
        if any(run is other for other in of_this_base):
            kept.append(run)
            continue
        if run.paired:
            notes.append("Left out paired runs that were measured against another base.")
        elif (run.merge_commit or is_merged) and not is_one_run:
            notes.append("Left out runs that did not measure the head merged with this base.")
        else:
            kept.append(run)
            continue
        left_out.append(run)
    failures = []
    for run in left_out:
        if failed := _own_failures(connection, project, run, kept):
            failures.append(failed)
            notes.append(f"The failures in the run {quoted(run.id)} still count.")
    return [*kept, *failures], list(dict.fromkeys(notes))


def _own_failures(
    connection: Connection, project: Project, run: UploadedRun, kept: Sequence[Run]
) -> UploadedRun | None:
    """Cut a run down to the failures that its own base does not share. None if there is none.

    One of a command's several benchmarks fails its whole case, unless the `kept` runs show that failure too.
    """
    failed = [
        each for each in run.results if each.failed and not (each.base and each.base.status == each.status)
    ]
    in_part = [(each, failure) for each in run.results for failure in each.failures or () if failure.always]
    known = _failed_in_part([run], of_base=True) | _failed_in_part(kept) if in_part else set()
    if (failed or in_part) and not run.paired:
        of_base = baseline_runs(runs_of_own_base(connection, project, run))
        shared = {(each.key, each.status) for other in of_base for each in other.results}
        failed = [each for each in failed if (each.key, each.status) not in shared]
        known |= _failed_in_part(of_base)
    for each, failure in in_part:
        if (each.key, failure.name) not in known:
            message = f"{failure.name}: {failure.message}"
            whole = {"status": failure.status, "message": message, "failures": None}
            failed.append(each.model_copy(update={**whole, "metrics": []}))
    results = [each.model_copy(update={"base": None}) for each in failed]
    return (
        run.model_copy(update={"results": results, "cases": None, "base_environment": None})
        if results
        else None
    )


def _failed_in_part(runs: Sequence[Run], *, of_base: bool = False) -> set[tuple[CaseKey, str]]:
    """The benchmarks that failed within their case in these runs, or `of_base`, in their pairs' base."""
    sides = ((each.key, each.base if of_base else each) for run in runs for each in run.results)
    return {(key, failure.name) for key, side in sides if side for failure in side.failures or ()}


def _older_than(commit: Commit, ancestors: list[str]) -> list[str]:
    """Take the part of a line of ancestors that is older than `commit`."""
    return next(
        (ancestors[at + 1 :] for at, each in enumerate(ancestors) if same_commit(commit.id, each)), []
    )
