from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from holdpace.reports.layout import lay_out
from holdpace_service.auth.access import Viewable
from holdpace_service.comparisons.selection import Selected, compare_stored
from holdpace_service.dashboard import assets, home, sign_in
from holdpace_service.dashboard.rendering import render
from holdpace_service.runs.store import recent_runs
from holdpace_service.web.state import Db

router = APIRouter(include_in_schema=False)
for _module in (assets, home, sign_in):
    router.routes += _module.router.routes
_RUNS_SHOWN = 50


@router.get("/projects/{project}")
def project_page(request: Request, access: Viewable, database: Db) -> HTMLResponse:
    with database.reading() as connection:
        runs = recent_runs(connection, access, _RUNS_SHOWN)
    return render(request, "project.html", project=access, runs=runs, url=str(request.base_url).rstrip("/"))


@router.get("/projects/{project}/compare")
def comparison_page(request: Request, access: Viewable, selection: Selected, database: Db) -> HTMLResponse:
    with database.reading() as connection:
        comparison = compare_stored(connection, access, selection)
    return render(
        request, "comparison.html", project=access, report=lay_out(comparison), query=request.url.query
    )
