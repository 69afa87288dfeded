"""Handing a job to one agent, and taking it back from one that fell silent."""

from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import HTTPException
from sqlalchemy import Connection, Row, or_, select

from holdpace.api.jobs import Assignment, Claim, Heartbeat, Work
from holdpace.text import one_line
from holdpace_service.jobs.fleet import note_agent
from holdpace_service.jobs.logs import storable
from holdpace_service.jobs.queue import change_jobs, end_jobs, job_row, tell_watchers
from holdpace_service.jobs.tables import jobs
from holdpace_service.projects.store import Project
from holdpace_service.settings import ServiceSettings

_OFFERED = jobs.c["id", "work", "attempts", "watcher_kind", "watcher_subject"]


def claim_job(
    connection: Connection, project: Project, claim: Claim, settings: ServiceSettings
) -> Assignment | None:
    # This also locks the agent's row, so a claim that is sent twice at once takes one job.
    note_agent(connection, project, claim)
    own = (jobs.c.project_id == project.id, jobs.c.state == "running", jobs.c.lease == claim.lease)
    row = connection.execute(select(*_OFFERED).where(*own)).first()
    if row is None and not claim.unavailable:
        row = _take_next(connection, project, claim, settings)
    if row is None:
        return None
    return Assignment(
        id=row.id,
        work=Work.model_validate_json(row.work),
        repository=project.repository,
        default_branch=project.default_branch,
        attempt=row.attempts,
        lease_seconds=settings.lease_seconds,
    )


def _take_next(
    connection: Connection, project: Project, claim: Claim, settings: ServiceSettings
) -> Row[Any] | None:
    now = datetime.now(UTC)
    fits = select(jobs.c.id).where(
        jobs.c.project_id == project.id,
        jobs.c.state == "queued",
        jobs.c.available_at <= now,
        or_(jobs.c.testbed.is_(None), jobs.c.testbed == claim.testbed),
        *([] if claim.takes_forks else [jobs.c.trusted]),
    )
    first = connection.scalar(
        fits.order_by(jobs.c.priority, jobs.c.id).limit(1).with_for_update(skip_locked=True)
    )
    if first is None:
        return None
    take = (
        jobs.update()
        .where(jobs.c.id == first)
        .values(
            state="running",
            attempts=jobs.c.attempts + 1,
            agent=claim.agent,
            agent_testbed=claim.testbed,
            lease=claim.lease,
            leased_until=now + timedelta(seconds=settings.lease_seconds),
            progress="",
            started_at=now,
        )
    )
    row = connection.execute(take.returning(*_OFFERED)).one()
    tell_watchers(connection, project, [row])
    return row


def require_holder(row: Row[Any], lease: str) -> None:
    """A lease that has run out holds until another agent takes the job, so an outage wastes no work."""
    if row.lease != lease:
        cause = f": {row.error}" if row.state in ("cancelled", "failed") else ""
        raise HTTPException(409, f"job {row.id} is {row.state} and not held by this lease{cause}")


def renew_lease(
    connection: Connection,
    project: Project,
    number: int,
    beat: Heartbeat,
    settings: ServiceSettings,
    log_bytes: int,
) -> None:
    row = job_row(connection, project, number, lock=True)
    require_holder(row, beat.lease)
    until = datetime.now(UTC) + timedelta(seconds=settings.lease_seconds)
    values = {"state": "running", "leased_until": until, "progress": one_line(beat.progress)}
    if beat.log is not None:
        values["log"] = storable(beat.log, log_bytes)
    connection.execute(jobs.update().where(jobs.c.id == number).values(values))
    if row.state != "running":
        tell_watchers(connection, project, [row])


def expire_jobs(connection: Connection, project: Project, settings: ServiceSettings, now: datetime) -> None:
    """What makes every job end, whatever its agents do."""
    running, queued = jobs.c.state == "running", jobs.c.state == "queued"
    too_long = running & (jobs.c.started_at < now - timedelta(seconds=settings.job_timeout_seconds))
    end_jobs(
        connection, project, too_long, "failed", f"it ran for over {settings.job_timeout_seconds:,.0f} s"
    )
    silent = running & (jobs.c.leased_until < now)
    last_attempt = jobs.c.attempts >= settings.job_attempts
    end_jobs(
        connection, project, silent & last_attempt, "failed", "its agent fell silent in the last attempt"
    )
    change_jobs(connection, project, silent, {"state": "queued", "error": "its agent fell silent"})
    unwanted = queued & (jobs.c.created_at < now - timedelta(seconds=settings.queue_timeout_seconds))
    end_jobs(
        connection, project, unwanted, "failed", f"no agent did it in {settings.queue_timeout_seconds:,.0f} s"
    )
