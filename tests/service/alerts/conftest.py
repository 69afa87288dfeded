import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.alerts import Branch
from tests.support.databases import empty_database


@pytest.fixture
def database_url(request, tmp_path):
    """SQLite, but for the tests that ask for both."""
    yield from empty_database(getattr(request, "param", "sqlite"), request, tmp_path)


@pytest.fixture
def branch(api):
    return Branch(api)


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.get(self.path, 200)
        if status == 200:
            self.server.received.append((self.path, json.loads(body)))
        self.send_response(status, f"about {self.path}")
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    """A webhook's receiver on loopback. `statuses` has its answer for a path."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.received, server.statuses = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def told(branch, hook):
    """What the project's one channel has received."""
    branch.call("PUT", "channels/chat", {"webhook": f"{hook.url}/chat"})
    return hook.received
