"""A project's runs, the last to arrive first."""

from typing import Literal

from fastapi import Request, Response
from sqlalchemy import ColumnElement, func, or_, select

from holdpace.schema import Name
from holdpace_service.auth.access import Viewable
from holdpace_service.dashboard.case_search import Search
from holdpace_service.dashboard.pagination import PageNumber, Paging
from holdpace_service.dashboard.responses import render
from holdpace_service.dashboard.urls import page_router
from holdpace_service.runs.tables import runs
from holdpace_service.web.state import Db

router = page_router()
_KINDS: dict[str, ColumnElement[bool]] = {
    "history": runs.c.in_history,
    "pulls": runs.c.pull_request.is_not(None),
    "failures": runs.c.failed_count > 0,
    "excluded": runs.c.excluded,
}


@router.get("/runs")
def runs_page(
    request: Request,
    access: Viewable,
    database: Db,
    q: Search = None,
    testbed: Name | None = None,
    show: Literal["history", "pulls", "failures", "excluded"] | None = None,
    page: PageNumber = 1,
) -> Response:
    ours = runs.c.project_id == access.id
    which = [ours, *map(_mentions, (q or "").split())]
    which += [runs.c.testbed == testbed] if testbed else []
    which += [_KINDS[show]] if show else []
    with database.reading() as connection:
        paging = Paging(connection.execute(select(func.count()).where(*which)).scalar_one(), page)
        query = select(runs).where(*which).order_by(runs.c.id.desc()).offset(paging.start).limit(paging.size)
        listed = connection.execute(query).all()
        testbeds = sorted(connection.scalars(select(runs.c.testbed).where(ours).distinct()))
    return render(request, "runs.html", runs=listed, paging=paging, testbeds=testbeds)


def _mentions(word: str) -> ColumnElement[bool]:
    return or_(
        runs.c.commit_id.startswith(word.lower()[:64], autoescape=True),
        runs.c.name.icontains(word, autoescape=True),
        runs.c.branch.icontains(word, autoescape=True),
    )
