"""Dropping what is bulky and old. Samples, the history and every verdict stay as they are."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Row, Select, delete, select, update

from holdpace_service.jobs.tables import jobs
from holdpace_service.projects.store import Project
from holdpace_service.runs.tables import runs
from holdpace_service.runs.writes import trim_run
from holdpace_service.storage.database import Database
from holdpace_service.traces.tables import traces

# Few, because uploads to SQLite wait for each transaction.
_ROWS_AT_ONCE = 20


def prune(
    database: Database, project: Project, days: int
) -> Iterator[tuple[Literal["runs", "traces", "job logs"], int]]:
    """Tells what each of its short transactions did, and may be abandoned after any of them."""
    before = datetime.now(UTC) - timedelta(days=days)
    # By arrival: an import of old measurements is kept for as long as anything else.
    old_runs = select(runs.c.id, runs.c.name).where(
        runs.c.project_id == project.id, runs.c.received_at < before
    )
    for rows in _batches(database, old_runs.where(~runs.c.trimmed), runs.c.id):
        with database.writing() as connection:
            trimmed = sum(trim_run(connection, project, row.name) for row in rows)
        yield "runs", trimmed
    for rows in _batches(database, old_runs.join(traces), runs.c.id):
        with database.writing() as connection:
            dropped = connection.execute(delete(traces).where(traces.c.run_id.in_(_ids(rows)))).rowcount
        yield "traces", dropped
    old_jobs = select(jobs.c.id).where(
        jobs.c.project_id == project.id, jobs.c.ended_at < before, jobs.c.log.is_not(None)
    )
    for rows in _batches(database, old_jobs, jobs.c.id):
        with database.writing() as connection:
            connection.execute(update(jobs).where(jobs.c.id.in_(_ids(rows))).values(log=None))
        yield "job logs", len(rows)


def _batches(
    database: Database, query: Select[*tuple[Any, ...]], key: ColumnElement[int]
) -> Iterator[list[Row[*tuple[Any, ...]]]]:
    last = 0
    while True:
        with database.reading() as connection:
            rows = list(connection.execute(query.where(key > last).order_by(key).limit(_ROWS_AT_ONCE)))
        if not rows:
            return
        yield rows
        last = rows[-1].id


def _ids(rows: list[Row[*tuple[Any, ...]]]) -> list[int]:
    return [row.id for row in rows]
