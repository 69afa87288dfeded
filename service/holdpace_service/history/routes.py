from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from holdpace.params import Params
from holdpace.schema import Better, Name
from holdpace_service.auth.access import Readable
from holdpace_service.history.reading import StoredSeries, read_series
from holdpace_service.web.state import Db

router = APIRouter(tags=["history"])


class Point(BaseModel):
    commit: str
    value: float
    run: str = Field(description="The id of the first run that gave this point.")
    measured_at: datetime


class Series(BaseModel):
    params: Params
    metric: str
    unit: str
    better: Better
    gated: bool
    testbed: str
    points: list[Point]


class History(BaseModel):
    series: list[Series]


@router.get("/history")
def get_history(
    access: Readable,
    database: Db,
    benchmark: Name,
    testbed: Name | None = None,
    last: Annotated[
        int | None, Query(ge=1, lt=2**31, description="Only each testbed's newest commits.")
    ] = None,
) -> History:
    """A benchmark's series on the default branch, oldest commit first."""
    with database.reading() as connection:
        found = read_series(connection, access, benchmark=benchmark, testbed=testbed, last=last)
    return History(series=[_answer(each) for each in found])


def _answer(stored: StoredSeries) -> Series:
    key = stored.key
    return Series(
        params=stored.params,
        metric=key.metric,
        unit=key.unit,
        better=key.better,
        gated=stored.gated,
        testbed=str(key.testbed),
        points=[
            Point(commit=run.commit, value=value, run=run.name, measured_at=run.measured_at)
            for value, run in stored.points
        ],
    )
