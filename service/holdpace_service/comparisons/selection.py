"""Choosing the stored runs that a request for a comparison means."""

import inspect
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query
from sqlalchemy import Connection

from holdpace.comparison import Comparison
from holdpace.comparison.commits import RuleChoice, compare_testbeds
from holdpace.comparison.cross_testbed import compare_across
from holdpace.comparison.table import quoted
from holdpace.comparison.testbeds import Testbed
from holdpace.errors import HoldpaceError
from holdpace.garbage import collector_paused
from holdpace.schema import BoundedName, Name, UploadedRun, same_commit
from holdpace.text import one_line
from holdpace_service.comparisons.baselines import Baselines, speaking_for_commit
from holdpace_service.comparisons.cross_testbed import load_place, locate, newest_commits
from holdpace_service.comparisons.exclusions import notes_on_commit, notes_on_run
from holdpace_service.comparisons.references import resolve_reference
from holdpace_service.housekeeping.mutes import muted
from holdpace_service.housekeeping.record import project_rules
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit
from holdpace_service.runs.store import find_run_to_compare, runs_of_commit

_EnvironmentId = Annotated[
    str | None, Query(pattern="^[0-9a-f]{12}$", description="An id from `environments`.")
]


@dataclass(frozen=True)
class Selection:
    base: Annotated[BoundedName | None, Query(description="As `head`. Default: the head's merge base.")] = (
        None
    )
    head: Annotated[
        BoundedName | None, Query(description="A commit id, a unique prefix of one, or a tag.")
    ] = None
    testbed: Annotated[Name | None, Query(description="Default: every testbed of either side.")] = None
    base_run: Annotated[Name | None, Query(description="One run's id, in place of `base`.")] = None
    head_run: Annotated[Name | None, Query(description="One run's id, in place of `head`.")] = None
    rule: Annotated[RuleChoice, Query(description="`threshold` ignores what is known of noise.")] = "auto"
    base_testbed: Annotated[Name | None, Query(description="To compare two testbeds.")] = None
    head_testbed: Annotated[Name | None, Query(description="Default for either side: `testbed`.")] = None
    base_environment: _EnvironmentId = None
    head_environment: _EnvironmentId = None


async def _selection(**fields: Any) -> Selection:
    """FastAPI would call the class itself in a thread, which costs more than the call."""
    return Selection(**fields)


_selection.__signature__ = inspect.signature(Selection)  # type: ignore[attr-defined]
Selected = Annotated[Selection, Depends(_selection)]


@dataclass(frozen=True)
class _Side:
    commit: Commit
    runs: list[UploadedRun]
    is_one_run: bool
    notes: list[str]


@collector_paused()
def compare_stored(connection: Connection, project: Project, selection: Selection) -> Comparison:
    """A commit without runs is no error: it makes the comparison incomplete."""
    places = (
        selection.base_testbed,
        selection.head_testbed,
        selection.base_environment,
        selection.head_environment,
    )
    return (_compare_places if any(places) else _compare_commits)(connection, project, selection)


def _compare_places(connection: Connection, project: Project, selection: Selection) -> Comparison:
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
        load_place(connection, project, base, base_commit),
        load_place(connection, project, head, head_commit),
        muted(connection, project, datetime.now(UTC)),
    )
    comparison.notes += notes
    return comparison


def _compare_commits(connection: Connection, project: Project, selection: Selection) -> Comparison:
    baselines = Baselines(connection, project)
    head = _side(connection, project, "head", selection.head, selection.head_run, selection.testbed)
    if head is None:
        raise HoldpaceError("head: is required, or head_run")
    base_id = selection.base
    if base_id is None and selection.base_run is None:
        base_id = base_of(head.runs)
        hints = next((run.ancestors for run in head.runs if run.ancestors), [])
        if base_id is None and (merge_base := baselines.merge_base(head.commit, hints)):
            base_id = merge_base.id
    base = _side(connection, project, "base", base_id, selection.base_run, selection.testbed)

    sides = [side for side in (head, base) if side]
    names = {
        run.testbed for side in [side for side in sides if side.is_one_run] or sides for run in side.runs
    }
    testbeds: dict[str | None, Testbed] = {}
    stand_ins = {}
    rules = project_rules(connection, project)
    for name in names if selection.testbed is None else names & {selection.testbed}:
        testbed, stand_in = _testbed(baselines, name, base, head)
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
    """The first that was named, so that trying another base replaces no verdict. A new test merge does."""
    merges = (run for run in reversed(heads) if run.merge_commit)
    return next((run.base_commit for run in (*merges, *heads) if run.base_commit), None)


def _testbed(
    baselines: Baselines, name: str, base: _Side | None, head: _Side
) -> tuple[Testbed, Commit | None]:
    """With the ancestor that stands in for the base, if one has to."""
    all_heads = [run for run in head.runs if run.testbed == name]
    of_this_base = [
        run
        for run in all_heads
        if base and not base.is_one_run and run.base_commit and same_commit(base.commit.id, run.base_commit)
    ]
    heads, notes = _comparable_heads(all_heads, of_this_base, head.is_one_run)
    if base is None or (heads and all(run.paired for run in heads)):
        return Testbed([], heads, {}, notes), None

    bases, stand_in = [run for run in base.runs if run.testbed == name and not run.paired], None
    bases = bases if base.is_one_run else speaking_for_commit(bases)
    hints = next((run.base_ancestors for run in of_this_base if run.base_ancestors), [])
    hints = hints or next((_beyond(base.commit, run.ancestors) for run in heads if run.ancestors), [])
    if not bases and not base.is_one_run and (found := baselines.nearest_measured(base.commit, hints, name)):
        stand_in, bases = found
        notes.append(
            f"The base has no run here, so the baseline is its nearest measured ancestor, "
            f"{quoted(stand_in.id[:12])}. A change may come from the commits between them."
        )
    # Two single runs are compared with each other, and with nothing else.
    history = baselines.history_before(stand_in or base.commit, name) if bases and not base.is_one_run else {}
    return Testbed(bases, heads, history, notes), stand_in


def _comparable_heads(
    runs: list[UploadedRun], of_this_base: list[UploadedRun], is_chosen: bool
) -> tuple[list[UploadedRun], list[str]]:
    """Pairs and test merges mean something only beside their own base. With notes on the others."""
    is_merged = any(run.merge_commit for run in of_this_base)
    kept, notes = [], {}
    for run in runs:
        if any(run is other for other in of_this_base):
            kept.append(run)
        elif run.paired:
            notes["Left out paired runs that were measured against another base."] = True
        elif (run.merge_commit or is_merged) and not is_chosen:
            notes["Left out runs that did not measure the head merged with this base."] = True
        else:
            kept.append(run)
    return kept, list(notes)


def _beyond(commit: Commit, ancestors: list[str]) -> list[str]:
    """Those of a line of ancestors that come after `commit`."""
    return next(
        (ancestors[at + 1 :] for at, each in enumerate(ancestors) if same_commit(commit.id, each)), []
    )


def _side(
    connection: Connection,
    project: Project,
    field: str,
    reference: str | None,
    run_id: str | None,
    testbed: str | None,
) -> _Side | None:
    if reference and run_id:
        raise HoldpaceError(f"give {field} or {field}_run, not both")
    if run_id:
        run = find_run_to_compare(connection, project, run_id)
        if run is None:
            raise HTTPException(404, f"{field}_run: there is no run with the id {one_line(run_id)!r}")
        notes = notes_on_run(connection, project, field, run_id)
        return _Side(Commit(run.commit, frozenset([run.commit])), [run], is_one_run=True, notes=notes)
    if reference:
        commit, notes = resolve_reference(connection, project, reference, field)
        notes += notes_on_commit(connection, project, field, commit, testbed)
        return _Side(commit, runs_of_commit(connection, project, commit, None), is_one_run=False, notes=notes)
    return None
