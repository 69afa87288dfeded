from contextlib import ExitStack, closing

import pytest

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
