"""The series of a benchmark, one point a commit."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from holdpace.comparison.combining import median
from holdpace.params import Params
from holdpace.schema import Better
from holdpace_service.history.ancestry import oldest_first
from holdpace_service.history.tables import points, series
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import longest_spellings
from holdpace_service.runs.tables import runs
from holdpace_service.storage.columns import lookup_key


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
    testbed: str
    points: list[Point]


@dataclass(frozen=True)
class _Look:
    run: str
    commit: str
    environment: bytes
    max_looks: int
    measured_at: datetime
    value: float


@dataclass(frozen=True)
class _Timeline:
    full_id: dict[str, str]
    position: dict[str, int]


def read_history(
    connection: Connection, project: Project, benchmark: str, testbed: str | None
) -> list[Series]:
    which = (series.c.project_id == project.id) & (series.c.benchmark_key == lookup_key(benchmark))
    if testbed is not None:
        which &= series.c.testbed == testbed
    found = connection.execute(select(series).where(which)).all()
    look_columns = (
        runs.c.name,
        runs.c.commit_id,
        runs.c.environment_key,
        runs.c.max_looks,
        runs.c.measured_at,
    )
    query = select(series.c.id, *look_columns, points.c.value).select_from(series.join(points).join(runs))
    looks: dict[int, list[_Look]] = defaultdict(list)
    for series_id, *look in connection.execute(query.where(which).order_by(runs.c.id)):
        looks[series_id].append(_Look(*look))
    # Read last, so that it knows the commit of every look even while uploads go on.
    timeline = _timeline(connection, project)
    return [
        Series(
            params=json.loads(row.params),
            metric=row.metric,
            unit=row.unit,
            better=row.better,
            testbed=row.testbed,
            points=_points(looks[row.id], timeline),
        )
        for row in sorted(found, key=lambda r: (r.testbed, r.params, r.metric != "rate", r.metric, r.id))
    ]


def _timeline(connection: Connection, project: Project) -> _Timeline:
    query = (
        select(runs.c.commit_id, runs.c.parents)
        .where(runs.c.project_id == project.id, runs.c.in_history)
        .order_by(func.coalesce(runs.c.committed_at, runs.c.measured_at), runs.c.id)
    )
    rows = [(commit, parents.split()) for commit, parents in connection.execute(query)]
    longest = longest_spellings(spelling for commit, parents in rows for spelling in (commit, *parents))
    full_id = {spelling: full or spelling for spelling, full in longest.items()}
    parents_of: dict[str, set[str]] = defaultdict(set)
    for commit, parents in rows:
        parents_of[full_id[commit]].update(full_id[parent] for parent in parents)
    order = oldest_first(list(parents_of), parents_of)
    return _Timeline(full_id, {commit: index for index, commit in enumerate(order)})


def _points(looks: list[_Look], timeline: _Timeline) -> list[Point]:
    """As in a comparison, only the first looks count, and environments are never combined."""
    groups: dict[tuple[str, bytes], list[_Look]] = defaultdict(list)
    for look in looks:
        groups[timeline.full_id[look.commit], look.environment].append(look)
    combined = [
        Point(
            commit=commit,
            value=median(look.value for look in group[: group[0].max_looks]),
            run=group[0].run,
            measured_at=group[0].measured_at,
        )
        for (commit, _), group in groups.items()
    ]
    return sorted(combined, key=lambda point: timeline.position[point.commit])
