from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from holdpace.cli.main import build_app
from tests.support.api import Api
from tests.support.databases import migrated


@pytest.fixture
def api_of():
    """An `api` for a database that the test has made itself."""
    with ExitStack() as scope:
        yield lambda url: Api(scope.enter_context(migrated(url)))


@pytest.fixture
def database_command():
    """Runs `holdpace database ...` in this process. Gives what it printed."""

    def invoke(*arguments, on=None):
        env = {"HOLDPACE_DATABASE_URL": on and str(on)}
        arguments = ["database", *map(str, arguments)]
        return CliRunner().invoke(build_app("database"), arguments, env=env, catch_exceptions=False).stdout

    return invoke
