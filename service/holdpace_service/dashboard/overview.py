"""A project's front page."""

from collections import defaultdict
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from holdpace.schema import Name
from holdpace_service.alerts.store import list_alerts
from holdpace_service.auth.access import Viewable
from holdpace_service.bot.store import list_pulls
from holdpace_service.dashboard.case_search import Search, case_order, is_found
from holdpace_service.dashboard.pagination import PageNumber, Paging
from holdpace_service.dashboard.responses import render
from holdpace_service.dashboard.testbed_summary import Standing, read_standing
from holdpace_service.dashboard.urls import page_router
from holdpace_service.history.catalogue import SeriesInfo, find_series
from holdpace_service.runs.listing import recent_runs
from holdpace_service.web.state import Db

router = page_router()
_NEWS = 4


@router.get("")
def project_page(
    request: Request,
    access: Viewable,
    database: Db,
    q: Search = None,
    testbed: Name | None = None,
    show: Literal["ungated", "archived"] | None = None,
    sort: Literal["name", "-name", "change", "-change"] | None = None,
    last: Annotated[int, Query(ge=2, le=400)] = 60,
    page: PageNumber = 1,
) -> Response:
    with database.reading() as connection:
        by_testbed = defaultdict(list)
        for each in find_series(connection, access):
            by_testbed[str(each.key.testbed)].append(each)
        alerts, pulls = list_alerts(connection, access, limit=_NEWS), list_pulls(connection, access, _NEWS)
        runs = [] if by_testbed else recent_runs(connection, access, 1)
        testbeds = [read_standing(connection, access, *own, last) for own in sorted(by_testbed.items())]
    if not testbeds:
        return render(request, "first_run.html", runs=runs, pulls=pulls)
    found = [
        each
        for own in testbeds
        if testbed in (None, own.name)
        for each in own.series
        if not q or is_found(q, each.info.params, each.info.key.benchmark, each.info.key.metric, own.name)
    ]
    groups = defaultdict(list)
    for standing in found:
        groups[_group(standing.info)].append(standing)
    listed = _sorted(groups[show], sort or "")
    return render(
        request,
        "project.html",
        alerts=alerts,
        pulls=pulls,
        testbeds=testbeds,
        groups=groups,
        listed=listed,
        paging=Paging(len(listed), page),
        last=last,
    )


def _group(info: SeriesInfo) -> str | None:
    return "archived" if info.archived else None if info.gated else "ungated"


def _sorted(listed: list[Standing], sort: str) -> list[Standing]:
    """Unsorted, what fails now comes first, and then whatever lost most."""
    way = -1 if sort.startswith("-") else 1
    if sort.endswith("name"):
        return sorted(
            listed, key=lambda each: case_order(each.info.key.benchmark, each.info.params), reverse=way < 0
        )

    def shift(each: Standing) -> tuple[bool, bool, float]:
        own_way = way if sort or each.info.key.better == "higher" else -1
        return bool(sort or not each.failure), each.shift is None, own_way * (each.shift or 0)

    return sorted(listed, key=shift)
