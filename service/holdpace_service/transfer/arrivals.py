"""When imported runs first reached a service. A run that has no date lies in the history by that time."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import bindparam, select, update

from holdpace.schema import UploadedRun
from holdpace_service.history.commit_order import reorder_all_commits
from holdpace_service.history.index import lock_history, search_history
from holdpace_service.housekeeping.tables import tags
from holdpace_service.projects.store import Project
from holdpace_service.runs.tables import runs
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import Database


def restore_arrivals(
    database: Database, project: Project, arrivals: Sequence[tuple[UploadedRun, datetime]]
) -> None:
    """For runs that were just stored. `reorder_history` must follow."""
    if not arrivals:
        return
    rows = [
        {"key": lookup_key(run.id), "received": at, "measured": run.measured_at or at} for run, at in arrivals
    ]
    of_runs = update(runs).where(runs.c.project_id == project.id, runs.c.name_key == bindparam("key"))
    of_tags = update(tags).where(tags.c.project_id == project.id, ~tags.c.pinned)
    with database.writing() as connection:
        lock_history(connection, project)
        connection.execute(
            of_runs.values(received_at=bindparam("received"), measured_at=bindparam("measured")), rows
        )
        for run, at in arrivals:
            for name in run.tags:
                placed_by_it = tags.c.name_key == lookup_key(name), tags.c.commit_id == run.commit
                connection.execute(of_tags.where(*placed_by_it, tags.c.set_at > at).values(set_at=at))


def reorder_history(database: Database, project: Project) -> None:
    undated = runs.c.committed_at.is_(None) & (runs.c.measured_at == runs.c.received_at)
    query = select(runs.c.testbed).where(runs.c.project_id == project.id, runs.c.in_history, undated)
    with database.writing() as connection:
        lock_history(connection, project)
        if testbeds := sorted(connection.scalars(query.distinct())):
            reorder_all_commits(connection, project)
        for testbed in testbeds:
            search_history(connection, project, testbed)
