"""The environments in which a project has been measured."""

from datetime import datetime

from pydantic import BaseModel, Field, JsonValue
from sqlalchemy import ColumnElement, Connection, func, select

from holdpace.schema import Run
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit
from holdpace_service.runs.store import find_run
from holdpace_service.runs.tables import runs
from holdpace_service.storage.columns import lookup_key

_ID_BYTES = 6
_LISTED = 100


class StoredEnvironment(BaseModel):
    id: str = Field(description="The same for an equal environment, on any testbed and any service.")
    testbed: str
    environment: dict[str, JsonValue]
    runs: int
    first_measured_at: datetime
    last_measured_at: datetime


def environment_id(run: Run) -> str:
    """The short id by which the API names a run's environment."""
    return lookup_key(run.environment_key)[:_ID_BYTES].hex()


def list_environments(
    connection: Connection, project: Project, commit: Commit | None = None, testbed: str | None = None
) -> list[StoredEnvironment]:
    """List the environments of unpaired runs, the last to be measured first."""
    which = _comparable_runs(project, testbed)
    if commit:
        which &= runs.c.commit_id.in_(sorted(commit.spellings))
    last = func.max(runs.c.measured_at)
    query = select(func.min(runs.c.name), func.count(), func.min(runs.c.measured_at), last).where(which)
    query = query.group_by(runs.c.testbed, runs.c.environment_key)
    rows = connection.execute(query.order_by(last.desc(), func.max(runs.c.id).desc()).limit(_LISTED)).all()
    return [
        StoredEnvironment(
            id=environment_id(run),
            testbed=run.testbed,
            environment=run.environment,
            runs=run_count,
            first_measured_at=first_at,
            last_measured_at=last_at,
        )
        for name, run_count, first_at, last_at in rows
        if (run := find_run(connection, project, name))
    ]


def _comparable_runs(
    project: Project, testbed: str | None, environment: str | None = None
) -> ColumnElement[bool]:
    which = (runs.c.project_id == project.id) & ~runs.c.paired & ~runs.c.excluded
    if testbed is not None:
        which &= runs.c.testbed == testbed
    if environment is not None:
        which &= func.substr(runs.c.environment_key, 1, _ID_BYTES) == bytes.fromhex(environment)
    return which


def comparable_testbeds(
    connection: Connection, project: Project, environment: str | None = None
) -> list[str]:
    """List the testbeds with an unpaired run that is not excluded, in one environment or any."""
    query = select(runs.c.testbed).where(_comparable_runs(project, None, environment)).distinct()
    return sorted(connection.scalars(query))


def measured_commits(
    connection: Connection, project: Project, testbed: str, environment: str | None
) -> list[str]:
    """List the commits with unpaired runs there: the default branch's before any other, each newest first."""
    by_time = func.coalesce(runs.c.committed_at, runs.c.measured_at)
    query = select(runs.c.commit_id).where(_comparable_runs(project, testbed, environment))
    return list(
        connection.scalars(query.order_by(runs.c.in_history.desc(), by_time.desc(), runs.c.id.desc()))
    )
