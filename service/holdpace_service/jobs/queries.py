"""Lists and counts of jobs, for the pages and the metrics."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from holdpace.api.jobs import Job, JobState
from holdpace_service.jobs.queue import ALL_BUT_THE_LOG, UNFINISHED, job_of
from holdpace_service.jobs.tables import jobs
from holdpace_service.projects.store import Project

# The testbed that a job was queued for, or else that of the agent that took it.
_testbed_of_job = func.coalesce(jobs.c.testbed, jobs.c.agent_testbed)


class JobCount(NamedTuple):
    """How many jobs of one testbed are in one state. `testbed` is None for jobs that any agent may take."""

    testbed: str | None
    state: JobState
    jobs: int


class QueueSize(NamedTuple):
    """The unfinished jobs of all projects."""

    queued: int
    running: int
    oldest_queued_at: datetime | None


def count_jobs(connection: Connection, project: Project) -> list[JobCount]:
    """Count a project's jobs by testbed and state."""
    query = select(_testbed_of_job, jobs.c.state, func.count()).where(jobs.c.project_id == project.id)
    return [JobCount(*row) for row in connection.execute(query.group_by(_testbed_of_job, jobs.c.state))]


def page_of_jobs(
    connection: Connection,
    project: Project,
    *,
    state: JobState | None,
    testbed: str | None,
    limit: int,
    offset: int,
) -> list[Job]:
    """List the running jobs, then the queue in the order in which it will be taken, then the newest."""
    query = select(*ALL_BUT_THE_LOG).where(jobs.c.project_id == project.id)
    if state:
        query = query.where(jobs.c.state == state)
    if testbed:
        query = query.where(_testbed_of_job == testbed)
    query = query.order_by(
        case({"running": 0, "queued": 1}, value=jobs.c.state, else_=2),
        case((UNFINISHED, jobs.c.priority), else_=0),
        case((UNFINISHED, jobs.c.id), else_=-jobs.c.id),
    )
    return [job_of(row) for row in connection.execute(query.limit(limit).offset(offset))]


def queue_size(connection: Connection) -> QueueSize:
    tally = select(func.count(), func.min(jobs.c.created_at))
    queued, oldest = connection.execute(tally.where(jobs.c.state == "queued")).one()
    running, _ = connection.execute(tally.where(jobs.c.state == "running")).one()
    return QueueSize(queued, running, oldest)
