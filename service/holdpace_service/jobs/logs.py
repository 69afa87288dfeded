"""The log that an agent sends with a job: cleaning it, reading it and dropping old ones."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection, select, update

from holdpace.text import cut_middle, strip_colours
from holdpace_service.jobs.tables import jobs
from holdpace_service.projects.store import Project
from holdpace_service.storage.bulk import batches
from holdpace_service.storage.database import Database


def clean_log(log: str, max_bytes: int) -> str:
    """Make a log fit to store: no colour codes, at most `max_bytes`, and no NUL, which PostgreSQL refuses."""
    return cut_middle(strip_colours(log).replace("\0", " "), max_bytes)


def job_log(connection: Connection, project: Project, number: int) -> str:
    """Read the log of a job's latest attempt. It is empty if there is none."""
    query = select(jobs.c.log).where(jobs.c.project_id == project.id, jobs.c.id == number)
    return connection.scalar(query) or ""


def drop_old_logs(database: Database, project: Project, before: datetime, batch_size: int) -> Iterator[int]:
    """Drop the logs of jobs that ended before `before`, and yield how many each transaction dropped."""
    old = select(jobs.c.id).where(
        jobs.c.project_id == project.id, jobs.c.ended_at < before, jobs.c.log.is_not(None)
    )
    for rows in batches(database, old, jobs.c.id, batch_size):
        with database.writing() as connection:
            connection.execute(update(jobs).where(jobs.c.id.in_([row.id for row in rows])).values(log=None))
        yield len(rows)
