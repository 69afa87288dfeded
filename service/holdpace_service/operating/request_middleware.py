"""Middleware that logs every request and counts it in the metrics."""

import time
from http import HTTPMethod

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from holdpace_service.operating.metrics import Metrics

_METHODS = frozenset(HTTPMethod.__members__)
_PROBES = ("/healthz", "/readyz", "/metrics")
_LONGEST_PATH = 300


class Observed:
    """Wraps an app to log and count its requests. Successful health checks are only counted."""

    def __init__(self, app: ASGIApp, metrics: Metrics, api_root: str) -> None:
        self._app, self._metrics, self._api_root = app, metrics, api_root
        self._api_start = api_root.partition("{")[0]
        self._log = structlog.get_logger()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        route = self._template(scope, path)
        self._metrics.count(method, route, status, seconds)
        if status == 200 and route in _PROBES:
            return
        # Never the query, a header or the body.
        self._log.info(
            "request",
            method=method,
            path=path[:_LONGEST_PATH],
            status=status,
            seconds=round(seconds, 4),
            client=scope["client"][0] if scope.get("client") else None,
        )

    def _template(self, scope: Scope, path: str) -> str:
        """Name a request's route by its path template, so that the number of labels is bounded."""
        if "route" not in scope:
            return "other"
        template: str = scope["route"].path
        # Whether a route knows the prefix that it was included under depends on FastAPI's version.
        lacks_root = path.startswith(self._api_start) and not template.startswith(self._api_start)
        return self._api_root + template if lacks_root else template
