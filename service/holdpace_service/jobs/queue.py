"""Adding jobs, finding them and ending them from outside."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any, NamedTuple

from fastapi import HTTPException
from sqlalchemy import ColumnElement, Connection, Row, insert, select, update

from holdpace.api.jobs import Finding, Job, JobState, Work
from holdpace_service.jobs.tables import jobs
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.projects.store import Project

# For work that belongs to no branch. Git allows no such name, so it is never the default branch's.
NO_BRANCH = "(no branch)"
UNFINISHED = jobs.c.state.in_(["queued", "running"])
ALL_BUT_THE_LOG = [column for column in jobs.c if column is not jobs.c.log]


class Priority(IntEnum):
    """The lowest goes first."""

    pull_request = 0
    default_branch = 1
    alert = 2
    back_fill = 3


class Watcher(NamedTuple):
    """An outbox task that is asked for whenever a job changes its state."""

    kind: TaskKind
    subject: str


def add_job(
    connection: Connection,
    project: Project,
    work: Work,
    testbed: str | None,
    priority: Priority,
    watcher: Watcher | None = None,
    replaces: str | None = None,
) -> Job:
    now = datetime.now(UTC)
    values = {
        "project_id": project.id,
        "state": "queued",
        "priority": priority.value,
        "testbed": testbed,
        "trusted": work.trusted,
        "work": work.model_dump_json(),
        "watcher_kind": watcher and watcher.kind,
        "watcher_subject": watcher and watcher.subject,
        "replaces": replaces,
        "attempts": 0,
        "progress": "",
        "created_at": now,
        "available_at": now,
    }
    return job_of(connection.execute(insert(jobs).returning(*ALL_BUT_THE_LOG), values).one())


def require_job(connection: Connection, project: Project, number: int) -> Job:
    return job_of(job_row(connection, project, number))


def job_log(connection: Connection, project: Project, number: int) -> str:
    return connection.scalar(select(jobs.c.log).where(_numbered(project, number))) or ""


def list_jobs(
    connection: Connection, project: Project, states: Sequence[JobState] = (), limit: int = 100
) -> list[Job]:
    """Queued ones alone come in the order in which they will be taken, others the newest first."""
    query = select(*ALL_BUT_THE_LOG).where(jobs.c.project_id == project.id).limit(limit)
    order = (jobs.c.priority, jobs.c.id) if list(states) == ["queued"] else (jobs.c.id.desc(),)
    query = query.where(jobs.c.state.in_(states)) if states else query
    return [job_of(row) for row in connection.execute(query.order_by(*order))]


def watched_jobs(connection: Connection, project: Project, watcher: Watcher) -> list[Job]:
    """Oldest first."""
    query = select(*ALL_BUT_THE_LOG).where(_watched(project, watcher)).order_by(jobs.c.id)
    return [job_of(row) for row in connection.execute(query)]


def cancel_job(connection: Connection, project: Project, number: int, reason: str) -> Job:
    """A job that has ended stays as it is."""
    end_jobs(connection, project, _numbered(project, number), "cancelled", reason)
    return require_job(connection, project, number)


def cancel_watched(connection: Connection, project: Project, watcher: Watcher, reason: str) -> int:
    return end_jobs(connection, project, _watched(project, watcher), "cancelled", reason)


def retry_job(connection: Connection, project: Project, number: int) -> Job:
    """A new job for the same work. While that one waits or runs, asking again gives it again."""
    old = job_row(connection, project, number, lock=True)
    if old.state not in ("failed", "cancelled"):
        raise HTTPException(
            409, f"job {number} is {old.state}: only a failed or cancelled one is tried again"
        )
    watcher = Watcher(TaskKind(old.watcher_kind), old.watcher_subject) if old.watcher_kind else None
    tried = job_of(old)
    # A watcher waits for the testbed that took the job.
    testbed = tried.testbed if watcher else old.testbed
    same = [jobs.c[name] == getattr(old, name) for name in ("project_id", "work", "watcher_subject")]
    waiting = select(*ALL_BUT_THE_LOG).where(UNFINISHED, jobs.c.testbed == testbed, *same)
    if row := connection.execute(waiting).first():
        return job_of(row)
    for other in watched_jobs(connection, project, watcher) if watcher and tried.work.kind == "pair" else ():
        is_alike = (other.testbed, other.work.kind, other.work.head) == (testbed, "pair", tried.work.head)
        if is_alike and other.id > number and other.state not in ("failed", "cancelled"):
            raise HTTPException(409, f"job {other.id} has taken the place of job {number}")
    job = add_job(connection, project, tried.work, testbed, Priority(old.priority), watcher, old.replaces)
    tell_watchers(connection, project, [old])
    return job


def end_jobs(
    connection: Connection, project: Project, which: ColumnElement[bool], state: JobState, error: str
) -> int:
    ending = {"state": state, "error": error, "lease": None, "ended_at": datetime.now(UTC)}
    return change_jobs(connection, project, which & UNFINISHED, ending)


def change_jobs(
    connection: Connection, project: Project, which: ColumnElement[bool], values: dict[str, Any]
) -> int:
    change = update(jobs).where(jobs.c.project_id == project.id, which).values(values)
    changed = connection.execute(change.returning(jobs.c.watcher_kind, jobs.c.watcher_subject)).all()
    tell_watchers(connection, project, changed)
    return len(changed)


def tell_watchers(connection: Connection, project: Project, rows: Iterable[Row[Any]]) -> None:
    for kind, subject in sorted(
        {(row.watcher_kind, row.watcher_subject) for row in rows if row.watcher_kind}
    ):
        enqueue(connection, project, TaskKind(kind), subject)


def job_row(connection: Connection, project: Project, number: int, lock: bool = False) -> Row[Any]:
    query = select(*ALL_BUT_THE_LOG).where(_numbered(project, number))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise HTTPException(404, f"there is no job {number}")
    return row


def job_of(row: Row[Any]) -> Job:
    return Job.model_validate(
        dict(row._mapping)
        | {
            "work": Work.model_validate_json(row.work),
            "testbed": row.testbed or row.agent_testbed,
            "finding": row.finding and Finding.model_validate_json(row.finding),
        }
    )


def _numbered(project: Project, number: int) -> ColumnElement[bool]:
    return (jobs.c.project_id == project.id) & (jobs.c.id == number)


def _watched(project: Project, watcher: Watcher) -> ColumnElement[bool]:
    same = (jobs.c.watcher_kind == watcher.kind) & (jobs.c.watcher_subject == watcher.subject)
    return same & (jobs.c.project_id == project.id)
