import socket
import threading

import pytest
import uvicorn
from structlog.testing import capture_logs
from typer.testing import CliRunner

from holdpace.cli.main import build_app
from holdpace.errors import HoldpaceError
from tests.support.ci import leave_ci


@pytest.fixture
def url(api):
    """The service of `api`, on loopback."""
    server = uvicorn.Server(uvicorn.Config(api.app, log_config=None, lifespan="off", ws="none"))
    # Its log would stand in the output of a command that runs in this process.
    with capture_logs(), socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture
def reach(api, url, monkeypatch):
    """The variables with which a command reaches a project."""
    leave_ci(monkeypatch)

    def variables(project="engine", role="upload", **settings):
        token = api.token(role, project, **settings)["Authorization"].removeprefix("Bearer ")
        return {"HOLDPACE_URL": url, "HOLDPACE_TOKEN": token, "HOLDPACE_PROJECT": project}

    return variables


@pytest.fixture
def command(reach):
    """Runs a command in this process. For the status 2, it returns the message."""

    def running(*arguments, env=None, status=0):
        words = list(map(str, arguments))
        done = CliRunner().invoke(build_app(words[0]), words, env=reach() | (env or {}))
        if status == 2:
            assert isinstance(done.exception, HoldpaceError), (done.exception, done.output)
            return str(done.exception)
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        assert done.exit_code == status, done.output
        return done

    return running
