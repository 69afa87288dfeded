"""A project's agents and testbeds."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, insert, select, update

from holdpace.api.jobs import Agent, Claim, Testbed
from holdpace.errors import HoldpaceError
from holdpace_service.jobs.tables import agents, jobs, testbeds
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.projects.store import Project
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import advisory_lock, insert_new

_GONE_AFTER = timedelta(minutes=2)
_ONLINE_FOR = timedelta(hours=1)
_FORGOTTEN_AFTER = timedelta(days=7)


def note_agent(connection: Connection, project: Project, claim: Claim) -> None:
    key = lookup_key(claim.agent)
    seen = {
        "testbed": claim.testbed,
        "device": claim.device,
        "unavailable": claim.unavailable,
        "seen_at": datetime.now(UTC),
    }
    refresh = update(agents).where(agents.c.project_id == project.id, agents.c.name_key == key).values(seen)
    if not connection.execute(refresh).rowcount:
        connection.execute(
            insert_new(connection, agents),
            {"project_id": project.id, "name_key": key, "name": claim.agent} | seen,
        )


def list_agents(connection: Connection, project: Project) -> list[Agent]:
    running = select(jobs.c.agent, jobs.c.id).where(
        jobs.c.project_id == project.id, jobs.c.state == "running"
    )
    job_of = {job.agent: job.id for job in connection.execute(running)}
    now, found = datetime.now(UTC), []
    for row in connection.execute(select(agents).where(agents.c.project_id == project.id)):
        state = "unavailable" if row.unavailable else "idle"
        state = "working" if row.name in job_of else "gone" if now - row.seen_at > _GONE_AFTER else state
        found.append(Agent.model_validate(dict(row._mapping) | {"state": state, "job": job_of.get(row.name)}))
    return sorted(found, key=lambda agent: (agent.state == "gone", agent.testbed, agent.name))


def online_testbeds(connection: Connection, project: Project) -> set[str]:
    """Those with an agent that is working, or has asked for work lately."""
    lately = datetime.now(UTC) - _ONLINE_FOR
    return {
        agent.testbed for agent in list_agents(connection, project) if agent.job or agent.seen_at > lately
    }


def forget_old_agents(connection: Connection, project: Project) -> None:
    long_ago = datetime.now(UTC) - _FORGOTTEN_AFTER
    connection.execute(delete(agents).where(agents.c.project_id == project.id, agents.c.seen_at < long_ago))


def list_testbeds(connection: Connection, project: Project) -> list[Testbed]:
    query = select(*testbeds.c["name", "required", "uploaded"]).where(testbeds.c.project_id == project.id)
    return [Testbed(**row._mapping) for row in connection.execute(query.order_by(testbeds.c.position))]


def replace_testbeds(connection: Connection, project: Project, new: list[Testbed]) -> None:
    if len({testbed.name for testbed in new}) < len(new):
        raise HoldpaceError("testbeds: one name is given twice")
    if new and not any(testbed.required for testbed in new):
        raise HoldpaceError("testbeds: at least one must be required, or no check could ever fail")
    advisory_lock(connection, b"beds", project.id)
    connection.execute(delete(testbeds).where(testbeds.c.project_id == project.id))
    for position, testbed in enumerate(new):
        connection.execute(insert(testbeds).values(project_id=project.id, position=position, **dict(testbed)))
    enqueue(connection, project, TaskKind.judge_open_pushes)


def gets_jobs(name: str | None, declared: Collection[Testbed]) -> bool:
    return not declared or any(testbed.name == name and not testbed.uploaded for testbed in declared)


def testbeds_for_jobs(connection: Connection, project: Project, *, or_at_hand: bool) -> list[str | None]:
    """Where to queue work. None stands for any agent."""
    if declared := list_testbeds(connection, project):
        return [testbed.name for testbed in declared if not testbed.uploaded]
    return [*(sorted(online_testbeds(connection, project)) if or_at_hand else ())] or [None]
