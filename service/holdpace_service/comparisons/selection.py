"""Choosing the stored runs that a request for a comparison means."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Query
from sqlalchemy import Connection

from holdpace.comparison import Comparison, compare
from holdpace.errors import HoldpaceError
from holdpace.schema import CommitId, Name, Run, UploadedRun
from holdpace.text import one_line
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, resolve_commit
from holdpace_service.runs.store import find_run, runs_of_commit


@dataclass(frozen=True)
class Selection:
    base: Annotated[CommitId | None, Query(description="Default: the head's `base_commit`.")] = None
    head: Annotated[CommitId | None, Query(description="A commit id, or a unique prefix of one.")] = None
    testbed: Annotated[Name | None, Query(description="Default: every testbed of either side.")] = None
    base_run: Annotated[Name | None, Query(description="One run's id, in place of `base`.")] = None
    head_run: Annotated[Name | None, Query(description="One run's id, in place of `head`.")] = None


Selected = Annotated[Selection, Depends()]


def compare_stored(connection: Connection, project: Project, selection: Selection) -> Comparison:
    """A commit without runs is no error: it makes the comparison incomplete."""
    head_commit, heads = _side(
        connection, project, "head", selection.head, selection.head_run, selection.testbed
    )
    if head_commit is None:
        raise HoldpaceError("head: is required, or head_run")
    base = selection.base
    if base is None and selection.base_run is None:
        base = next((run.base_commit for run in reversed(heads) if run.base_commit), None)
    testbed = heads[0].testbed if selection.head_run else selection.testbed
    base_commit, bases = _side(connection, project, "base", base, selection.base_run, testbed)
    if selection.base_run and not selection.head_run and not selection.testbed:
        heads = [run for run in heads if run.testbed == bases[0].testbed]

    # Paired samples mean something only beside their own base.
    def has_this_base(run: UploadedRun) -> bool:
        if base_commit is None or selection.base_run:
            return False
        return base_commit.id.startswith(str(run.base_commit)[: len(base_commit.id)])

    usable_heads: list[Run] = [run for run in heads if not run.paired or has_this_base(run)]
    usable_bases: list[Run] = [run for run in bases if not run.paired]
    comparison = compare(usable_bases, usable_heads)
    if len(usable_heads) < len(heads) or (len(usable_bases) < len(bases) and not usable_bases):
        comparison.notes.append("Paired runs that were measured against another base are left out.")
    comparison.head_commit = head_commit.id
    comparison.base_commit = base_commit.id if base_commit else None
    return comparison


def _side(
    connection: Connection,
    project: Project,
    field: str,
    commit_id: str | None,
    run_id: str | None,
    testbed: str | None,
) -> tuple[Commit | None, list[UploadedRun]]:
    if commit_id and run_id:
        raise HoldpaceError(f"give {field} or {field}_run, not both")
    if run_id:
        run = find_run(connection, project, run_id)
        if run is None:
            raise HTTPException(404, f"{field}_run: there is no run with the id {one_line(run_id)!r}")
        return Commit(run.commit, frozenset([run.commit])), [run]
    if commit_id:
        commit = resolve_commit(connection, project, commit_id, field)
        return commit, runs_of_commit(connection, project, commit, testbed)
    return None, []
