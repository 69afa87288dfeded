"""Choosing the stored runs that a request for a comparison means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import dropwhile

from sqlalchemy import Connection

from holdpace.comparison import Comparison
from holdpace.comparison.commits import RuleChoice, compare_testbeds
from holdpace.comparison.cross_testbed import compare_across
from holdpace.comparison.testbeds import TestbedRuns
from holdpace.errors import HoldpaceError
from holdpace.schema import same_commit
from holdpace.text import one_line
from holdpace_service.comparisons.baselines import Baselines
from holdpace_service.comparisons.cross_testbed import load_side, locate, newest_commits
from holdpace_service.comparisons.exclusions import notes_on_commit, notes_on_run
from holdpace_service.comparisons.references import resolve_reference
from holdpace_service.comparisons.testbed_runs import SelectedRuns, runs_on_testbed
from holdpace_service.errors import NotFoundError
from holdpace_service.housekeeping.mutes import muted
from holdpace_service.housekeeping.record import project_rules
from holdpace_service.ingest.names import Names
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, resolve_commit
from holdpace_service.runs.reader import IndexedRun, RunReader
from holdpace_service.runs.timeline import position_of, read_timeline


@dataclass(frozen=True)
class Selection:
    """What to compare. `routes.py` describes each field."""

    base: str | None = None
    head: str | None = None
    testbed: str | None = None
    base_run: str | None = None
    head_run: str | None = None
    rule: RuleChoice = "auto"
    base_testbed: str | None = None
    head_testbed: str | None = None
    base_environment: str | None = None
    head_environment: str | None = None
    base_branch: str | None = None

    @property
    def is_across_testbeds(self) -> bool:
        """Whether the sides differ by testbed or environment, and not by commit."""
        return any((self.base_testbed, self.head_testbed, self.base_environment, self.head_environment))


def compare_stored(
    connection: Connection, project: Project, selection: Selection, reader: RunReader | None = None
) -> Comparison:
    """Compare stored runs. A commit without runs is no error: it makes the comparison incomplete.

    The comparisons of one answer share a `reader`, so that no run is decoded twice.
    """
    if selection.is_across_testbeds:
        return _compare_across_testbeds(connection, project, selection)
    return _compare_commits(connection, project, selection, reader or RunReader(connection, project))


def _compare_across_testbeds(connection: Connection, project: Project, selection: Selection) -> Comparison:
    if selection.base_run or selection.head_run:
        raise HoldpaceError("base_run and head_run cannot be given with a side's testbed or environment")
    base = locate(
        connection, project, "base", selection.base_testbed or selection.testbed, selection.base_environment
    )
    head = locate(
        connection, project, "head", selection.head_testbed or selection.testbed, selection.head_environment
    )
    if base.testbed == head.testbed and len({base.environment, head.environment} - {None}) < 2:
        raise HoldpaceError("both sides have the same testbed: give two testbeds, or two environments")
    if selection.head:
        head_commit, notes = resolve_reference(connection, project, selection.head, "head")
        base_commit, base_notes = resolve_reference(
            connection, project, selection.base or selection.head, "base"
        )
        notes += base_notes
    elif selection.base:
        raise HoldpaceError("head: is required with base")
    else:
        (base_commit, head_commit), notes = newest_commits(connection, project, base, head), []
    comparison = compare_across(
        load_side(connection, project, base, base_commit),
        load_side(connection, project, head, head_commit),
        muted(connection, project, datetime.now(UTC)),
    )
    comparison.notes += notes
    return comparison


def _compare_commits(
    connection: Connection, project: Project, selection: Selection, reader: RunReader
) -> Comparison:
    if selection.testbed:
        selection = replace(selection, testbed=Names(connection, project).of_testbed(selection.testbed))
    select = partial(_select_runs, connection, project, reader, selection.testbed)
    head = select("head", selection.head, selection.head_run)
    if head is None:
        raise HoldpaceError("head: is required, or head_run")
    base_id, notes = selection.base, []
    if is_default_base := base_id is None and selection.base_run is None:
        base_id = _default_base(connection, project, head)
        if (base_id is None or same_commit(base_id, head.commit.id)) and (
            before := _commit_before(connection, project, head, selection.testbed)
        ):
            base_id, notes = before, ["The head names no base, so this is the measured commit before it."]
    base = select("base", base_id, selection.base_run)

    sides = [side for side in (head, base) if side]
    # A side that is one run narrows the comparison to its testbed.
    single_runs = [side for side in sides if side.is_one_run]
    names = {name for side in single_runs or sides for name in side.testbeds}
    if selection.testbed is not None:
        names &= {selection.testbed}
    testbeds: dict[str | None, TestbedRuns] = {}
    stand_ins = {}
    rules = project_rules(connection, project)
    for name in names:
        testbed, stand_in = runs_on_testbed(
            connection, project, name, base, head, selection.base_branch, is_default_base=is_default_base
        )
        testbeds[name] = replace(testbed, project_rules=rules)
        if stand_in:
            stand_ins[name] = stand_in.id
    mutes = muted(connection, project, datetime.now(UTC))
    comparison = compare_testbeds(
        testbeds, base.commit.id if base else None, head.commit.id, selection.rule, mutes
    )
    comparison.notes[:0] = notes
    comparison.notes += [note for side in sides for note in side.notes]
    comparison.baselines = stand_ins
    return comparison


def base_of(reader: RunReader, heads: Sequence[IndexedRun]) -> str | None:
    """Find the base that a head's runs name: the latest test merge's, or else the first that was named.

    So a later run against another base replaces no verdict. Runs are opened only if they disagree.
    """
    naming = [run for run in heads if run.base_commit]
    first = naming[0].base_commit if naming else None
    for run in reversed(list(dropwhile(lambda run: run.base_commit == first, naming))):
        if any(each.merge_commit for each in reader.load([run])):
            return run.base_commit
    return first


def _default_base(connection: Connection, project: Project, head: SelectedRuns) -> str | None:
    """Find the base that the head's runs name, on any testbed, or else its merge base."""
    if head.single:
        named, with_hints = head.single.base_commit, [head.single]
    else:
        runs = head.reader.index(head.commit).runs
        named = base_of(head.reader, runs)
        with_hints = [] if named else head.reader.load([run for run in runs if run.has_ancestors][:1])
    if named:
        return named
    hints = with_hints[0].ancestors if with_hints else []
    merge_base = Baselines(connection, project).merge_base(head.commit, hints)
    return merge_base.id if merge_base else None


def _commit_before(
    connection: Connection, project: Project, head: SelectedRuns, testbed: str | None
) -> str | None:
    """Find the history's commit before a head that is in it, on the head's testbeds."""
    position = position_of(connection, project, resolve_commit(connection, project, head.commit.id, "head"))
    names = [name for name in head.testbeds if position and testbed in (None, name)]
    if not position or any(run.paired or run.pull_request for name in names for run in head.on(name)):
        return None
    before = [run for name in names for run in read_timeline(connection, project, name, 1, position)]
    return max(before, key=lambda run: run.position).commit if before else None


def _select_runs(
    connection: Connection,
    project: Project,
    reader: RunReader,
    testbed: str | None,
    field: str,
    reference: str | None,
    run_id: str | None,
) -> SelectedRuns | None:
    """Select the runs that `reference` or `run_id` names. None if neither is given."""
    if reference and run_id:
        raise HoldpaceError(f"give {field} or {field}_run, not both")
    if run_id:
        run = reader.named(run_id)
        if run is None:
            raise NotFoundError(f"{field}_run: there is no run with the id {one_line(run_id)!r}")
        notes = notes_on_run(connection, project, field, run_id)
        return SelectedRuns(reader, Commit(run.commit, frozenset([run.commit])), notes, run)
    if reference:
        commit, notes = resolve_reference(connection, project, reference, field)
        left_out = [run.name for run in reader.index(commit).excluded if testbed in (None, run.testbed)]
        notes += notes_on_commit(connection, project, field, left_out)
        return SelectedRuns(reader, commit, notes)
    return None
