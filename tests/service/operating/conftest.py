from contextlib import ExitStack, closing

import pytest
from typer.testing import CliRunner

from holdpace.cli.main import build_app
from holdpace_service.storage.database import Database
from holdpace_service.storage.migrate import migrate
from tests.service.conftest import Api


@pytest.fixture
def api_of():
    """An `api` for a database that the test has made itself."""
    with ExitStack() as scope:

        def opened(url):
            database = scope.enter_context(closing(Database(url)))
            migrate(database)
            return Api(database)

        yield opened


@pytest.fixture
def sqlite_api(api_of, tmp_path):
    """For what does not depend on the kind of database."""
    return api_of(f"sqlite:///{tmp_path}/holdpace.db")


@pytest.fixture
def database_command():
    """Runs `holdpace database ...` in this process. Gives what it printed."""

    def invoke(*arguments, on=None):
        env = {"HOLDPACE_DATABASE_URL": on and str(on)}
        arguments = ["database", *map(str, arguments)]
        return CliRunner().invoke(build_app("database"), arguments, env=env, catch_exceptions=False).stdout

    return invoke
