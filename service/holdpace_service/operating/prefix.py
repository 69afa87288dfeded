"""Middleware for serving under a path prefix, whether or not the reverse proxy strips it."""

from functools import partial
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class UnderPrefix:
    """Rewrites requests so that routes always see the prefix as `root_path` and at the start of `path`."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if self._prefix:
                self._add_prefix(scope)
            if scope["path"].endswith("/"):
                send = partial(_without_host, send)
        await self._app(scope, receive, send)

    def _add_prefix(self, scope: Scope) -> None:
        scope["root_path"] = self._prefix
        if scope["path"] == self._prefix:
            scope["path"] += "/"
        elif not scope["path"].startswith(f"{self._prefix}/"):
            scope["path"] = self._prefix + scope["path"]
            scope["raw_path"] = self._prefix.encode() + scope.get("raw_path", b"")


async def _without_host(send: Send, message: Message) -> None:
    """Make the redirect that drops a trailing slash relative.

    It would otherwise name the host that the proxy called, which a browser cannot reach.
    """
    if message.get("status") == 307:
        headers = MutableHeaders(scope=message)
        headers["location"] = urlsplit(headers["location"])._replace(scheme="", netloc="").geturl()
    await send(message)
