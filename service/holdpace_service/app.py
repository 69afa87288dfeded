"""The application: every feature's routes, put together."""

from importlib.metadata import version

from fastapi import FastAPI

from holdpace.limits import Limits
from holdpace_service.alerts import routes as alerts
from holdpace_service.auth import routes as auth
from holdpace_service.bot import routes as bot
from holdpace_service.comparisons import routes as comparisons
from holdpace_service.dashboard import routes as dashboard
from holdpace_service.dashboard.responses import error_page
from holdpace_service.guards import guard
from holdpace_service.history import routes as history
from holdpace_service.housekeeping import routes as housekeeping
from holdpace_service.ingest import routes as ingest
from holdpace_service.jobs import routes as jobs
from holdpace_service.operating import routes as operating
from holdpace_service.operating.metrics import Metrics
from holdpace_service.operating.prefix import UnderPrefix
from holdpace_service.operating.request_middleware import Observed
from holdpace_service.runs import routes as runs
from holdpace_service.settings import ServiceSettings
from holdpace_service.storage.database import Database
from holdpace_service.traces import routes as traces
from holdpace_service.transfer import routes as transfer
from holdpace_service.trends import routes as trends
from holdpace_service.web.problems import answer_errors, problems

_API_ROOT = "/api/v1/projects/{project}"


def create_app(database: Database, limits: Limits, settings: ServiceSettings | None = None) -> FastAPI:
    # FastAPI's own reference pages load their scripts from outside hosts, so they are off.
    app = FastAPI(
        title="holdpace",
        version=version("holdpace"),
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.database, app.state.limits = database, limits
    app.state.settings = settings or ServiceSettings.load()
    app.state.metrics = Metrics(database)
    answer_errors(app, error_page)
    guard(app)
    for feature in (
        transfer,
        traces,
        ingest,
        runs,
        comparisons,
        history,
        trends,
        housekeeping,
        jobs,
        bot,
        alerts,
        auth,
    ):
        app.include_router(feature.router, prefix=_API_ROOT, responses=problems(401, 403, 404, 422, 503, 507))
    app.include_router(dashboard.router)
    app.include_router(operating.router)
    # The last one added is the first to see a request.
    app.add_middleware(Observed, app.state.metrics, _API_ROOT)
    app.add_middleware(UnderPrefix, app.state.settings.prefix)
    return app
