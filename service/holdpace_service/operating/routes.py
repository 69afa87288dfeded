"""The health, readiness and metrics routes, for supervisors, load balancers and Prometheus."""

import hmac

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import select

from holdpace_service.storage.migrate import newest_revision, revision_of
from holdpace_service.web.problems import problems
from holdpace_service.web.state import Configured, Db

router = APIRouter()


class _PrometheusText(Response):
    media_type = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/healthz", responses=problems(503))
def health(database: Db) -> dict[str, str]:
    """Whether the service and its database answer."""
    with database.reading() as connection:
        connection.execute(select(1))
    return {"status": "ok"}


@router.get("/readyz", responses=problems(503))
def readiness(database: Db) -> dict[str, str]:
    """Whether this process should get requests: its database answers, and has this release's tables."""
    with database.reading() as connection:
        if revision_of(connection) != newest_revision():
            raise HTTPException(503, "the database's tables are of another release: restart or upgrade")
    return {"status": "ready"}


@router.get("/metrics", response_class=_PrometheusText, responses=problems(401))
def metrics(request: Request, settings: Configured) -> Response:
    """Get the Prometheus metrics, which name no project. If `HOLDPACE_METRICS_TOKEN` is set, send it."""
    if settings.metrics_token:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        wanted = settings.metrics_token.get_secret_value().encode()
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), wanted):
            raise HTTPException(401, "this needs the metrics token", {"WWW-Authenticate": "Bearer"})
    return _PrometheusText(request.app.state.metrics.as_text())
