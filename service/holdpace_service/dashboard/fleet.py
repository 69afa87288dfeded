"""Testbeds, agents and the queue."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from fastapi import Request, Response
from sqlalchemy import ColumnElement, Connection, case, func, select

from holdpace.api.jobs import Agent, Job, JobState
from holdpace.schema import Name
from holdpace_service.auth.access import Viewable
from holdpace_service.dashboard.case_search import Search, is_found
from holdpace_service.dashboard.pagination import PageNumber, Paging
from holdpace_service.dashboard.responses import render
from holdpace_service.dashboard.urls import page_router
from holdpace_service.jobs.fleet import list_agents, list_testbeds
from holdpace_service.jobs.queue import ALL_BUT_THE_LOG, UNFINISHED, job_of
from holdpace_service.jobs.tables import jobs
from holdpace_service.outbox.store import stuck_tasks
from holdpace_service.projects.store import Project
from holdpace_service.web.state import Db

router = page_router()
_TROUBLE_FIRST = ("unavailable", "working", "idle", "gone")


@dataclass
class _Load:
    agents: Counter[str] = field(default_factory=Counter)
    devices: set[str] = field(default_factory=set)
    queued: int = 0


@router.get("/fleet")
def fleet_page(
    request: Request,
    access: Viewable,
    database: Db,
    state: JobState | None = None,
    testbed: Name | None = None,
    page: PageNumber = 1,
) -> Response:
    where = func.coalesce(jobs.c.testbed, jobs.c.agent_testbed)
    tally = select(where, jobs.c.state, func.count()).where(jobs.c.project_id == access.id)
    counts: Counter[str] = Counter()
    with database.reading() as connection:
        agents = _agents(connection, access)
        loads = defaultdict(
            _Load, {each.name: _Load() for each in list_testbeds(connection, access) if not each.uploaded}
        )
        for name, its_state, number in connection.execute(tally.group_by(where, jobs.c.state)):
            counts[its_state] += number * (testbed in (None, name))
            if its_state == "queued":
                loads[name or ""].queued = number
        paging = Paging(counts[state] if state else counts.total(), page, 25)
        which = [jobs.c.state == state] * bool(state) + [where == testbed] * bool(testbed)
        listed = _jobs(connection, access, which, paging)
        stuck = stuck_tasks(connection, access)
    for agent in agents:
        for load in (loads[agent.testbed], *([loads[""]] if "" in loads else ())):
            load.agents[agent.state] += 1
            load.devices.add(agent.device)
    return render(
        request,
        "fleet.html",
        loads=sorted(loads.items()),
        agents=[agent for agent in agents if testbed in (None, agent.testbed)],
        counts=counts,
        jobs=listed,
        paging=paging,
        stuck=stuck,
    )


@router.get("/agents")
def agent_list(
    request: Request, access: Viewable, database: Db, q: Search = None, page: PageNumber = 1
) -> Response:
    with database.reading() as connection:
        agents = _agents(connection, access)
    found = [each for each in agents if is_found(q, {}, each.name, each.testbed, each.device, each.state)]
    return render(request, "agents.html", agents=found, paging=Paging(len(found), page))


def _agents(connection: Connection, project: Project) -> list[Agent]:
    return sorted(list_agents(connection, project), key=lambda agent: _TROUBLE_FIRST.index(agent.state))


def _jobs(
    connection: Connection, project: Project, which: list[ColumnElement[bool]], paging: Paging
) -> list[Job]:
    """The running ones, then the queue in the order in which it will be taken, then the newest."""
    order = (
        case({"running": 0, "queued": 1}, value=jobs.c.state, else_=2),
        case((UNFINISHED, jobs.c.priority), else_=0),
        case((UNFINISHED, jobs.c.id), else_=-jobs.c.id),
    )
    query = select(*ALL_BUT_THE_LOG).where(jobs.c.project_id == project.id, *which).order_by(*order)
    return [job_of(row) for row in connection.execute(query.limit(paging.size).offset(paging.start))]
