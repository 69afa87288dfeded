"""The routes of changes and backtests."""

from itertools import groupby
from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import Connection

from holdpace.api.trends import Backtests, Changes
from holdpace.errors import HoldpaceError
from holdpace.schema import CommitId, Name
from holdpace.statistics.drift import MIN_DRIFT_POINTS
from holdpace_service.auth.access import Readable
from holdpace_service.history.queries import read_series
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import resolve_commit
from holdpace_service.runs.timeline import position_of
from holdpace_service.trends.backtests import backtest_testbed
from holdpace_service.trends.changes import movements
from holdpace_service.web.state import Db

router = APIRouter(tags=["history"])


@router.get("/changes")
def get_changes(
    access: Readable,
    database: Db,
    since: Annotated[CommitId | None, Query(description="A measured commit of the default branch.")] = None,
    benchmark: Name | None = None,
    testbed: Name | None = None,
) -> Changes:
    """The steps and the slow drift in the gated series of the default branch."""
    with database.reading() as connection:
        start = _position_since(connection, access, since) if since else b""
        found = read_series(connection, access, benchmark=benchmark, testbed=testbed)
    gated = [series for series in found if series.gated and (benchmark or not series.archived)]
    positions = {point.run.commit: point.run.position for series in gated for point in series.points}
    changes = [movement for series in gated for movement in movements(series, start)]
    changes.sort(key=lambda movement: (movement.kind == "step", positions[movement.commit]), reverse=True)
    lengths = (len([point for point in each.points if point.run.position >= start]) for each in gated)
    too_short = [length for length in lengths if length < MIN_DRIFT_POINTS]
    return Changes(series=len(gated), too_short=len(too_short), changes=changes)


def _position_since(connection: Connection, project: Project, since: str) -> bytes:
    position = position_of(connection, project, resolve_commit(connection, project, since, "since"))
    if position is None:
        raise HoldpaceError(f"since: {since} has no run on the default branch; name a commit that has one")
    return position


@router.get("/backtest")
def get_backtest(
    access: Readable,
    database: Db,
    testbed: Name | None = None,
    max_looks: Annotated[int, Query(ge=1, le=10)] = 3,
) -> Backtests:
    """Replay the default branch as if each commit were a pull request, with and without slowdowns."""
    with database.reading() as connection:
        found = read_series(connection, access, testbed=testbed)
    by_testbed = groupby(
        (series for series in found if series.gated and not series.archived),
        lambda series: str(series.key.testbed),
    )
    return Backtests(
        max_looks=max_looks,
        testbeds=[backtest_testbed(name, list(series), max_looks) for name, series in by_testbed],
    )
