"""Choosing the stored runs that a request for a comparison means."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from holdpace.comparison import Comparison
from holdpace.comparison.commits import RuleChoice, compare_testbeds
from holdpace.comparison.cross_testbed import compare_across
from holdpace.comparison.testbeds import TestbedRuns
from holdpace.errors import HoldpaceError
from holdpace.schema import UploadedRun
from holdpace.text import one_line
from holdpace_service.comparisons.baselines import Baselines
from holdpace_service.comparisons.cross_testbed import load_side, locate, newest_commits
from holdpace_service.comparisons.exclusions import notes_on_commit, notes_on_run
from holdpace_service.comparisons.references import resolve_reference
from holdpace_service.comparisons.testbed_runs import SelectedRuns, runs_on_testbed
from holdpace_service.errors import NotFoundError
from holdpace_service.housekeeping.mutes import muted
from holdpace_service.housekeeping.record import project_rules
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit
from holdpace_service.runs.store import find_run_to_compare, load_commit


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


def compare_stored(connection: Connection, project: Project, selection: Selection) -> Comparison:
    """Compare stored runs. A commit without runs is no error: it makes the comparison incomplete."""
    if selection.is_across_testbeds:
        return _compare_across_testbeds(connection, project, selection)
    return _compare_commits(connection, project, selection)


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


def _compare_commits(connection: Connection, project: Project, selection: Selection) -> Comparison:
    baselines = Baselines(connection, project)
    head = _select_runs(connection, project, "head", selection.head, selection.head_run, selection.testbed)
    if head is None:
        raise HoldpaceError("head: is required, or head_run")
    base_id = selection.base
    if base_id is None and selection.base_run is None:
        base_id = base_of(head.runs)
        hints = next((run.ancestors for run in head.runs if run.ancestors), [])
        if base_id is None and (merge_base := baselines.merge_base(head.commit, hints)):
            base_id = merge_base.id
    base = _select_runs(connection, project, "base", base_id, selection.base_run, selection.testbed)

    sides = [side for side in (head, base) if side]
    # A side that is one run narrows the comparison to its testbed.
    single_runs = [side for side in sides if side.is_one_run]
    names = {run.testbed for side in single_runs or sides for run in side.runs}
    if selection.testbed is not None:
        names &= {selection.testbed}
    testbeds: dict[str | None, TestbedRuns] = {}
    stand_ins = {}
    rules = project_rules(connection, project)
    for name in names:
        testbed, stand_in = runs_on_testbed(connection, project, name, base, head, selection.base_branch)
        testbeds[name] = replace(testbed, project_rules=rules)
        if stand_in:
            stand_ins[name] = stand_in.id
    mutes = muted(connection, project, datetime.now(UTC))
    comparison = compare_testbeds(
        testbeds, base.commit.id if base else None, head.commit.id, selection.rule, mutes
    )
    comparison.notes += [note for side in sides for note in side.notes]
    comparison.baselines = stand_ins
    return comparison


def base_of(heads: list[UploadedRun]) -> str | None:
    """Find the base that a head's runs name: the latest test merge's, or else the first that was named.

    So a later run against another base replaces no verdict.
    """
    merges = (run for run in reversed(heads) if run.merge_commit)
    return next((run.base_commit for run in (*merges, *heads) if run.base_commit), None)


def _select_runs(
    connection: Connection,
    project: Project,
    field: str,
    reference: str | None,
    run_id: str | None,
    testbed: str | None,
) -> SelectedRuns | None:
    """Load the runs that `reference` or `run_id` names. None if neither is given."""
    if reference and run_id:
        raise HoldpaceError(f"give {field} or {field}_run, not both")
    if run_id:
        run = find_run_to_compare(connection, project, run_id)
        if run is None:
            raise NotFoundError(f"{field}_run: there is no run with the id {one_line(run_id)!r}")
        notes = notes_on_run(connection, project, field, run_id)
        return SelectedRuns(Commit(run.commit, frozenset([run.commit])), [run], is_one_run=True, notes=notes)
    if reference:
        commit, notes = resolve_reference(connection, project, reference, field)
        runs, excluded = load_commit(connection, project, commit, None)
        left_out = [run.name for run in excluded if testbed in (None, run.testbed)]
        notes += notes_on_commit(connection, project, field, left_out)
        return SelectedRuns(commit, runs, is_one_run=False, notes=notes)
    return None
