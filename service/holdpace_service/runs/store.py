"""Storing runs and loading them again."""

import zlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, insert, select, update

from holdpace.comparison.environments import platform_key
from holdpace.schema import UploadedRun
from holdpace_service.history.indexing import index_run
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, resolve_commit
from holdpace_service.runs.consequences import follow_up
from holdpace_service.runs.tables import run_documents, runs
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import Database, insert_new

_ANCESTORS_INDEXED = 16


class IdTakenError(Exception):
    """A run with this id and other content is stored."""


def store_run(database: Database, project: Project, run: UploadedRun) -> bool:
    """Store a run whole. False if this very run was stored before."""
    row = _row_of(project, run)
    document = zlib.compress(run.to_json().encode())
    with database.writing() as connection:
        # Of simultaneous uploads one inserts. The others wait here for its commit, and then find it.
        run_id = connection.scalar(insert_new(connection, runs).returning(runs.c.id), row)
        if run_id is None:
            stored = connection.scalar(select(runs.c.content_digest).where(_named(project, run.id)))
            if stored != row["content_digest"]:
                raise IdTakenError
            return False
        # Pinned while it is unique: a later commit may start the same way.
        if (full := resolve_commit(connection, project, run.commit, "commit").id) != run.commit:
            connection.execute(update(runs).where(runs.c.id == run_id).values(commit_id=full))
        connection.execute(insert(run_documents), {"run_id": run_id, "document": document})
        if row["in_history"]:
            index_run(connection, project, run_id, run)
        follow_up(connection, project, [run])
    return True


def find_run(connection: Connection, project: Project, name: str) -> UploadedRun | None:
    return next(iter(_load(connection, _named(project, name))), None)


def runs_of_commit(
    connection: Connection, project: Project, commit: Commit, testbed: str | None
) -> list[UploadedRun]:
    """In the order in which they arrived, which no sender can choose."""
    which = _of_commit(project, commit)
    return _load(connection, which if testbed is None else which & (runs.c.testbed == testbed))


def parents_of(connection: Connection, project: Project, commit: Commit) -> list[str]:
    """As the commit's runs name them, the first parent first."""
    named = connection.scalars(select(runs.c.parents).where(_of_commit(project, commit)).order_by(runs.c.id))
    return list(dict.fromkeys(parent for parents in named for parent in parents.split()))


def recent_runs(connection: Connection, project: Project, limit: int) -> Sequence[RowMapping]:
    query = select(runs).where(runs.c.project_id == project.id).order_by(runs.c.id.desc()).limit(limit)
    return connection.execute(query).mappings().all()


def _of_commit(project: Project, commit: Commit) -> ColumnElement[bool]:
    return (runs.c.project_id == project.id) & runs.c.commit_id.in_(sorted(commit.spellings))


def _named(project: Project, name: str) -> ColumnElement[bool]:
    return (runs.c.project_id == project.id) & (runs.c.name_key == lookup_key(name))


def _load(connection: Connection, which: ColumnElement[bool]) -> list[UploadedRun]:
    query = select(run_documents.c.document).join(runs).where(which).order_by(runs.c.id)
    return [UploadedRun.model_validate_json(zlib.decompress(found)) for found in connection.scalars(query)]


def _row_of(project: Project, run: UploadedRun) -> dict[str, Any]:
    now = datetime.now(UTC)
    ancestors = run.ancestors or ([run.base_commit, *run.base_ancestors] if run.base_commit else [])
    return {
        "project_id": project.id,
        "name": run.id,
        "name_key": lookup_key(run.id),
        "content_digest": run.digest(),
        "commit_id": run.commit,
        "parents": " ".join(run.parents),
        "ancestors": " ".join(ancestors[:_ANCESTORS_INDEXED]),
        "branch": run.branch,
        "testbed": run.testbed,
        "pull_request": run.pull_request,
        "base_commit_id": run.base_commit,
        "paired": run.paired,
        "in_history": run.branch == project.default_branch and run.pull_request is None and not run.paired,
        "environment_key": lookup_key(run.environment_key),
        "platform_key": platform_key(run.environment),
        "max_looks": run.max_looks,
        "result_count": len(run.results),
        "failed_count": sum(result.failed for result in run.results),
        "committed_at": run.committed_at,
        "measured_at": run.measured_at or now,
        "received_at": now,
    }
