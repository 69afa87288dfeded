import itertools
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import holdpace.client
from holdpace.cli.main import build_app
from holdpace.limits import Limits
from holdpace_service.app import create_app
from holdpace_service.auth.roles import Role
from holdpace_service.auth.tokens import create_token
from holdpace_service.background import create_worker
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import NewProject, create_project, find_project
from holdpace_service.settings import ServiceSettings
from holdpace_service.storage.database import Database
from holdpace_service.storage.migrate import migrate
from tests.support.postgres import postgres_server

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as url:
        # The tests that crash PostgreSQL have servers of their own.
        administer(url, "ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()", "CREATE DATABASE migrated")
        with closing(Database(f"{url}/migrated")) as template:
            migrate(template)
        yield url


def administer(server, *statements):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """A database of each kind, without rows."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/holdpace.db"
        return
    server, name = request.getfixturevalue("postgres"), f"test{next(_numbers)}"
    administer(server, f"CREATE DATABASE {name}{' TEMPLATE migrated' * ('database' in request.fixturenames)}")
    yield f"{server}/{name}"
    administer(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        migrate(opened)
        yield opened


class Api:
    """The project `engine`, reached with an upload token."""

    root = "/api/v1/projects/engine"

    def __init__(self, database):
        self.database = database
        self.app = create_app(database, Limits(), ServiceSettings(public_url="https://perf.example"))
        self.http = TestClient(self.app)
        self.headers = self.token("upload")

    def token(self, role, project="engine", **settings):
        with self.database.writing() as connection:
            found = find_project(connection, project) or create_project(
                connection, NewProject(name=project, **settings)
            )
            return {"Authorization": f"Bearer {create_token(connection, found, Role(role))}"}

    def post(self, run, status=201):
        response = self.http.post(f"{self.root}/runs", json=run, headers=self.headers)
        assert response.status_code == status, response.text
        return response.json()

    def get(self, path, status=200, **params):
        response = self.http.get(f"{self.root}/{path}", params=params or None, headers=self.headers)
        assert response.status_code == status, response.text
        return response.json() if "json" in response.headers["content-type"] else response.text

    def work(self, ahead=10):
        """Do the background work that is due within `ahead` seconds of now."""
        worker = create_worker(Context(self.database, self.app.state.settings))
        until = datetime.now(UTC) + timedelta(seconds=ahead)
        for _ in range(1000):
            if not worker.do_next(max(until, datetime.now(UTC))):
                return
        pytest.fail("the background work never ends")

    def history(self, benchmark="resnet"):
        [series] = self.get("history", benchmark=benchmark)["series"]
        return [(point["commit"], point["value"]) for point in series["points"]]


@pytest.fixture
def api(database):
    return Api(database)


@pytest.fixture
def command(api, monkeypatch):
    """Runs `holdpace ...` in this process, against `api` as an admin. Gives what it printed."""
    in_process = {"Client": lambda headers, **_: TestClient(api.app, headers=headers)}
    monkeypatch.setattr(
        holdpace.client, "httpx2", SimpleNamespace(**vars(holdpace.client.httpx2) | in_process)
    )
    token = api.token("admin")["Authorization"].split()[1]
    settings = {"HOLDPACE_URL": "http://127.0.0.1", "HOLDPACE_TOKEN": token, "HOLDPACE_PROJECT": "engine"}

    def invoke(*arguments, **env):
        app = build_app(arguments[0])
        return (
            CliRunner()
            .invoke(app, list(map(str, arguments)), env=settings | env, catch_exceptions=False)
            .stdout
        )

    return invoke
