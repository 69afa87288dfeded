"""200 simulated agents drain 5,000 jobs from two service processes on one PostgreSQL.

The agents use the real protocol over HTTP, and report a small paired run at once. One attempt in 100 falls
silent until its lease has expired, and then sends a late report, which the service must refuse.
The baseline is a bare SKIP LOCKED queue in the same database, with no HTTP and no results.
"""

import argparse
import os
import random
import secrets
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import httpx2
from sqlalchemy import func, select, text

from holdpace.api.jobs import Work
from holdpace_service.auth.roles import Role
from holdpace_service.auth.tokens import create_token
from holdpace_service.jobs.queue import UNFINISHED, Priority, add_job
from holdpace_service.jobs.tables import jobs
from holdpace_service.projects.store import Project
from holdpace_service.runs.tables import runs
from holdpace_service.storage.database import Database
from service_support.servers import empty_databases, ours, store

LEASE_SECONDS = 20
SILENT_SHARE = 0.01
METRIC = {"name": "rate", "unit": "items/s", "better": "higher", "samples": [100.0, 101.0, 99.0]}
RESULT = {"benchmark": "kernel", "metrics": [METRIC], "base": {"metrics": [METRIC]}}


class SimulatedAgent:
    """An agent that claims jobs and reports them without measuring anything."""

    def __init__(self, number: int, url: str, token: str) -> None:
        self._name, self._random = f"agent-{number}", random.Random(number)
        self._http = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120)
        self.finished: list[int] = []
        self.abandoned: list[tuple[int, dict[str, Any]]] = []

    def drain(self) -> None:
        """Claim and report jobs until the queue offers none."""
        while True:
            lease = secrets.token_hex(16)
            claim = {"agent": self._name, "testbed": "gpu", "device": "simulated", "lease": lease}
            job = self.post("jobs/claim", claim).raise_for_status().json()["job"]
            if job is None:
                return
            run = {"commit": job["work"]["head"], "base_commit": job["work"]["base"], "results": [RESULT]}
            # The environment makes each attempt's run a different one, so that a doubled job would show.
            report = {"lease": lease, "ending": "done", "run": run | {"environment": {"lease": lease}}}
            if job["attempt"] == 1 and self._random.random() < SILENT_SHARE:
                self.abandoned.append((job["id"], report))
            elif self.post(f"jobs/{job['id']}/report", report).is_success:
                self.finished.append(job["id"])

    def post(self, path: str, body: dict[str, Any]) -> httpx2.Response:
        """Send a request, and repeat it while the service is busy."""
        while (response := self._http.post(path, json=body)).status_code in (429, 503):
            time.sleep(1)
        return response


def bare_queue(database: Database, count: int) -> float:
    """Return the seconds that 8 threads take to drain a plain table of `count` jobs."""
    table = f"bare_queue_{secrets.token_hex(4)}"
    take = text(
        f"DELETE FROM {table} WHERE id = (SELECT id FROM {table} ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)"
    )

    def take_one(_: int) -> None:
        with database.writing() as connection:
            connection.execute(take)

    with database.writing() as connection:
        connection.execute(text(f"CREATE TABLE {table} (id int PRIMARY KEY)"))
        connection.execute(text(f"INSERT INTO {table} SELECT generate_series(1, {count})"))
    started = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(take_one, range(count)))
    seconds = time.perf_counter() - started
    with database.writing() as connection:
        connection.execute(text(f"DROP TABLE {table}"))
    return seconds


def fill(database: Database, project: Project, job_count: int, agent_count: int) -> list[str]:
    """Queue the jobs, and return a token for each agent."""
    with database.writing() as connection:
        for _ in range(job_count):
            work = Work(kind="pair", head=secrets.token_hex(20), base=secrets.token_hex(20), branch="topic")
            add_job(connection, project, work, "gpu", Priority.pull_request)
        return [create_token(connection, project, Role.runner) for _ in range(agent_count)]


def count_rows(database: Database, table: Any, project: Project, *which: Any) -> int:
    with database.reading() as connection:
        query = select(func.count()).select_from(table).where(table.c.project_id == project.id, *which)
        return connection.execute(query).scalar_one()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--agents", type=int, default=200)
    options = parser.parse_args()
    os.environ["HOLDPACE_LEASE_SECONDS"] = str(LEASE_SECONDS)
    with empty_databases("postgresql") as create, store(create()) as stored, ExitStack() as scope:
        database, project = stored.database, stored.project
        tokens = fill(database, project, options.jobs, options.agents)
        servers = [scope.enter_context(ours(stored)) for _ in range(2)]
        urls = [f"http://127.0.0.1:{server.port}{server.root}/" for server in servers]
        agents = [SimulatedAgent(number, urls[number % 2], token) for number, token in enumerate(tokens)]
        started = time.perf_counter()
        with ThreadPoolExecutor(len(agents)) as pool:
            list(pool.map(SimulatedAgent.drain, agents))
            seconds = time.perf_counter() - started
            while count_rows(database, jobs, project, UNFINISHED):
                time.sleep(2)
                list(pool.map(SimulatedAgent.drain, agents))
        late_reports = Counter(
            agent.post(f"jobs/{number}/report", report).status_code
            for agent in agents
            for number, report in agent.abandoned
        )
        times_finished = Counter(number for agent in agents for number in agent.finished)
        finishes = Counter(times_finished.values())
        done = count_rows(database, jobs, project, jobs.c.state == "done")
        stored_runs = count_rows(database, runs, project)
        baseline_seconds = bare_queue(database, options.jobs)
    print(f"{options.agents} agents, {options.jobs:,} jobs: {seconds:.1f} s")
    print(f"a bare queue: {baseline_seconds:.1f} s, so {seconds / baseline_seconds:.1f} times as long")
    print(f"done: {done:,}; runs stored: {stored_runs:,}; jobs by times finished: {dict(finishes)}")
    print(f"late reports, by HTTP status: {dict(late_reports)}")
    each_done_once = done == stored_runs == options.jobs and finishes == {1: options.jobs}
    late_reports_refused = set(late_reports) <= {409}
    sys.exit(0 if each_done_once and late_reports_refused else 1)


if __name__ == "__main__":
    main()
