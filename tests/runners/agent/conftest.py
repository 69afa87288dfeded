"""Fixtures that do jobs in the test's own process, or with real agents and a real service."""

import os
import subprocess
from contextlib import ExitStack

import httpx2
import pytest
from starlette.responses import Response

from holdpace.api.jobs import Assignment, Work
from holdpace.comparison import compare
from holdpace.limits import Limits
from holdpace_runners.agent.job_checkouts import AgentFolders
from holdpace_runners.agent.job_protocol import AgentSetup, JobOrder
from holdpace_runners.agent.jobs import do_job
from holdpace_service.app import create_app
from holdpace_service.auth.roles import Role
from holdpace_service.auth.tokens import create_token
from holdpace_service.projects.store import NewProject, create_project
from holdpace_service.settings import ServiceSettings
from tests.support.commands import HOLDPACE
from tests.support.databases import migrated
from tests.support.loopback import listening


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "repository"


class Bench:
    """Does jobs within the test's own process."""

    def __init__(self, repository, folder):
        self.repository, self.folders = repository, AgentFolders(folder)

    def do(self, kind, head, base=None, setup=None, **work):
        job = Assignment(
            id=1,
            work=Work(kind=kind, head=head, base=base, branch="topic", **work),
            repository=f"file://{self.repository}",
            default_branch="main",
            attempt=1,
            lease_seconds=60,
        )
        # With no budget, each case gets one pair.
        setup = AgentSetup(**{"device": "cpu", "max_pairs": 4, "budget_seconds": 0} | (setup or {}))
        self.folders.empty_scratch()
        return do_job(JobOrder(job=job, setup=setup, folder=self.folders.top, git_variables=dict(os.environ)))

    def outcomes(self, *arguments, **options):
        rows = compare([], self.do("pair", *arguments, **options).run).rows
        return {row.benchmark: row.outcome for row in rows if row.gated}


@pytest.fixture
def bench(repository, tmp_path):
    return Bench(repository, tmp_path / "agent")


class Fleet:
    """The real service on loopback, which answers 503 while it is `unreachable`, and real agents for it."""

    def __init__(self, repository, folder, scope):
        self.unreachable, self._scope, self._folder = False, scope, folder
        database = scope.enter_context(migrated(f"sqlite:///{folder}/holdpace.db"))
        with database.writing() as connection:
            project = create_project(connection, NewProject(name="engine", repository=f"file://{repository}"))
            self.tokens = {role.value: create_token(connection, project, role) for role in Role}
        self.limits = Limits(max_results=3)
        service = create_app(database, self.limits, ServiceSettings(lease_seconds=1))

        async def app(scope, receive, send):
            await (Response(status_code=503) if self.unreachable else service)(scope, receive, send)

        self.url = scope.enter_context(listening(app, lifespan="off"))
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        self.http = scope.enter_context(
            httpx2.Client(base_url=f"{self.url}/api/v1/projects/engine", headers=headers, timeout=60)
        )

    def queue(self, head, base=None):
        return self.http.post("/jobs", json={"head": head, "base": base}).json()["jobs"][0]["id"]

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def start(self, *options):
        command = [*HOLDPACE, "agent", "--device", "cpu", "--testbed", "rig", "--max-pairs", "4", *options]
        agent = subprocess.Popen(command, cwd=self._folder, stderr=subprocess.PIPE, text=True)
        self._scope.enter_context(agent)
        self._scope.callback(agent.kill)
        return agent

    def finish(self, agent, status=0):
        said = agent.communicate(timeout=120)[1]
        assert agent.returncode == status, said
        assert "Traceback" not in said
        return said


@pytest.fixture
def fleet(repository, tmp_path, monkeypatch):
    with ExitStack() as scope:
        fleet = Fleet(repository, tmp_path, scope)
        for name, value in {"URL": fleet.url, "PROJECT": "engine", "TOKEN": fleet.tokens["runner"]}.items():
            monkeypatch.setenv(f"HOLDPACE_{name}", value)
        # The device's lock lies there, and tests that run at once must not wait for each other.
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        yield fleet
