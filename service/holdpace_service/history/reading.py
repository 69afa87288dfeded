"""Series, with one point a commit."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from holdpace.comparison.combining import settled_value
from holdpace.comparison.rows import SeriesKey
from holdpace.params import Params
from holdpace_service.history.tables import points, series
from holdpace_service.history.timeline import HistoryRun, Timeline
from holdpace_service.projects.store import Project
from holdpace_service.storage.columns import lookup_key


class StoredPoint(NamedTuple):
    """`run` is the first of the runs that gave it."""

    position: int
    value: float
    run: HistoryRun


@dataclass(frozen=True)
class StoredSeries:
    key: SeriesKey
    gated: bool
    points: list[StoredPoint]

    @property
    def params(self) -> Params:
        params: Params = json.loads(self.key.params)
        return params

    @property
    def values(self) -> list[float]:
        return [point.value for point in self.points]


def read_series(
    connection: Connection,
    project: Project,
    timeline: Timeline,
    *,
    benchmark: str | None = None,
    testbed: str | None = None,
    run_ids: list[int] | None = None,
) -> list[StoredSeries]:
    which: list[ColumnElement[bool]] = [series.c.project_id == project.id]
    if benchmark is not None:
        which.append(series.c.benchmark_key == lookup_key(benchmark))
    if testbed is not None:
        which.append(series.c.testbed == testbed)
    query = select(points).join(series).where(*which)
    if run_ids is not None:
        query = query.where(points.c.run_id.between(min(run_ids, default=0), max(run_ids, default=0)))
    # A run that arrived after the timeline was read is left for the next request.
    wanted = timeline.runs.keys() if run_ids is None else set(run_ids)
    stored: dict[int, list[tuple[int, float, bool]]] = defaultdict(list)
    for series_id, run_id, value, gated in connection.execute(query):
        if run_id in wanted:
            stored[series_id].append((run_id, value, gated))

    found = []
    for series_id, *names in connection.execute(
        select(series.c.id, *series.c[SeriesKey._fields]).where(*which)
    ):
        if looks := sorted(stored[series_id]):
            found.append(StoredSeries(SeriesKey(*names), looks[-1][2], _points(looks, timeline)))
    return sorted(
        found, key=lambda each: (each.key[:3], not each.gated, each.key.metric, each.points[0].position)
    )


def _points(looks: list[tuple[int, float, bool]], timeline: Timeline) -> list[StoredPoint]:
    """As in a comparison, only the first looks count, and environments are never combined."""
    groups: dict[tuple[str, bytes], tuple[HistoryRun, list[float]]] = {}
    for run_id, value, _ in looks:
        run = timeline.runs[run_id]
        groups.setdefault((run.commit, run.environment), (run, []))[1].append(value)
    combined = [
        StoredPoint(timeline.position[first.commit], settled_value(values[: first.max_looks]), first)
        for first, values in groups.values()
    ]
    return sorted(combined, key=lambda point: point.position)
