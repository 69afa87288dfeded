"""The list of pull requests, and one pull request."""

from typing import Annotated, get_args

from fastapi import HTTPException, Query, Request, Response
from sqlalchemy import func, select

from holdpace.api.pulls import Standing
from holdpace.garbage import collector_paused
from holdpace.schema import Name
from holdpace_service.alerts.routes import Number
from holdpace_service.alerts.store import list_alerts
from holdpace_service.auth.access import Viewable
from holdpace_service.bot.store import find_pushes, list_pulls, require_pull
from holdpace_service.bot.tables import pushes
from holdpace_service.bot.testbed_results import gather_results
from holdpace_service.dashboard.comparison_rows import Viewed, page_of_rows
from holdpace_service.dashboard.links import commit_links
from holdpace_service.dashboard.pagination import PageNumber, Paging
from holdpace_service.dashboard.responses import render
from holdpace_service.dashboard.urls import page_router
from holdpace_service.web.state import Configured, Db

router = page_router()


@router.get("/pulls")
def pull_list(request: Request, access: Viewable, database: Db, page: PageNumber = 1) -> Response:
    total = select(func.count(pushes.c.number.distinct()))
    total = total.where(pushes.c.project_id == access.id, ~pushes.c.in_merge_queue)
    with database.reading() as connection:
        paging = Paging(connection.scalar(total) or 0, page)
        pulls = list_pulls(connection, access, paging.size, paging.start)
    return render(request, "pulls.html", pulls=pulls, paging=paging)


@router.get("/pulls/{number}")
def pull_page(
    request: Request,
    access: Viewable,
    number: Number,
    view: Viewed,
    database: Db,
    settings: Configured,
    push_id: Annotated[int | None, Query(alias="push")] = None,
    testbed: Name | None = None,
) -> Response:
    with database.reading() as connection:
        recent = list_alerts(connection, access, states=()).alerts
        caused = [each for each in recent if each.pull_request == number]
        is_unmeasured = bool(caused) and not find_pushes(connection, access, pushes.c.number == number)
    if is_unmeasured:
        return render(request, "unmeasured_pull.html", number=number, caused=caused)
    with collector_paused(), database.reading() as connection:
        pull = require_pull(connection, access, number)
        latest = min(pull.pushes, key=lambda each: each.in_merge_queue)
        push = latest if push_id is None else next((each for each in pull.pushes if each.id == push_id), None)
        if push is None:
            raise HTTPException(404, f"pull request {number} has no such push")
        evidence = sorted(
            gather_results(connection, access, push, settings),
            key=lambda each: (not each.required, get_args(Standing).index(each.standing)),
        )
        measured = [each for each in evidence if each.comparison]
        chosen = min(measured, key=lambda each: each.testbed != testbed, default=None)
        shown = chosen and chosen.comparison and page_of_rows(connection, access, chosen.comparison, view)
        commit_url = commit_links(connection, access)
    return render(
        request,
        "pull.html",
        pull=pull,
        push=push,
        latest=latest,
        evidence=evidence,
        chosen=chosen,
        shown=shown,
        caused=caused,
        commit_url=commit_url,
    )
