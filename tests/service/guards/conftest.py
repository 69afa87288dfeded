"""A project with something behind every route."""

import pytest

from tests.service.guards.stock import answer_as_a_forge, stock


@pytest.fixture(autouse=True)
def _only_own_ports(own_ports):
    """No test here may reach any other."""


@pytest.fixture
def stocked(sqlite_api, mock):
    return stock(sqlite_api, mock(answer_as_a_forge))
