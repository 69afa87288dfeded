import socket
from contextlib import ExitStack, closing

import pytest

from holdpace_service.storage.database import Database
from holdpace_service.storage.migrate import migrate
from tests.service.conftest import Api
from tests.service.guards.stock import answer_as_a_forge, stock
from tests.support.forges.serving import serving


@pytest.fixture(autouse=True)
def own_ports(monkeypatch):
    """Any connection but to one of these ports on loopback fails the test, and is never made."""
    ports, attempts = set(), []

    def checked(call, address_of):
        def refusing(*arguments, **more):
            address = address_of(arguments)
            if address[0] != "127.0.0.1" or address[1] not in ports:
                attempts.append(address)
                raise ConnectionRefusedError("the tests allow no such connection")
            return call(*arguments, **more)

        return refusing

    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(
            socket.socket, name, checked(getattr(socket.socket, name), lambda given: given[1])
        )
    monkeypatch.setattr(socket, "getaddrinfo", checked(socket.getaddrinfo, lambda given: given[:2]))
    monkeypatch.setenv("no_proxy", "*")
    yield ports
    assert not attempts


@pytest.fixture
def mock(own_ports):
    """Starts a server on loopback that the service may call."""
    with ExitStack() as stack:

        def start(answer):
            url = stack.enter_context(serving(answer))
            own_ports.add(int(url.rpartition(":")[2]))
            return url

        yield start


@pytest.fixture
def sqlite_api(tmp_path):
    """For what does not depend on the database."""
    with closing(Database(f"sqlite:///{tmp_path}/guards.db")) as database:
        migrate(database)
        yield Api(database)


@pytest.fixture
def stocked(sqlite_api, mock):
    return stock(sqlite_api, mock(answer_as_a_forge))
