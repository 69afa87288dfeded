"""A small HTTP server on loopback, for a function from a Request to a Reply."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs


@dataclass
class Request:
    method: str
    path: str
    query_string: str
    headers: dict
    body: bytes

    @property
    def query(self):
        found = parse_qs(self.query_string)
        return {name: values if name.endswith("[]") else values[-1] for name, values in found.items()}

    @property
    def json(self):
        return json.loads(self.body) if self.body else {}


@dataclass
class Reply:
    """`body` is bytes, or else goes as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


class RefusalError(Exception):
    def __init__(self, status, message, headers=None):
        self.reply = Reply(status, {"message": message}, headers or {})


@contextmanager
def serving(answer):
    """Gives the address. If `answer` gives None, the connection is cut."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            path, _, query = self.path.partition("?")
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            if (reply := answer(Request(self.command, path, query, headers, body))) is None:
                return
            content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            usual = {"Content-Type": "application/json", "Content-Length": len(content)}
            for name, value in (usual | reply.headers).items():
                self.send_header(name, str(value))
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
