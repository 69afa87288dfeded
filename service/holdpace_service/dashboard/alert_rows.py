"""The history around each row of an alert."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from holdpace.api.alerts import AlertRow
from holdpace_service.alerts.commit_positions import CommitPositions
from holdpace_service.history.catalogue import find_series
from holdpace_service.history.window import window_of
from holdpace_service.projects.store import Project
from holdpace_service.runs.timeline import read_timeline

_RUNS_ON_A_SIDE, _MOST_RUNS = 30, 150


class Surrounded(NamedTuple):
    row: AlertRow
    values: list[float]
    split: int | None
    """The first value with the change. None for a drift, and for a failure, which has no values."""


def surroundings(connection: Connection, project: Project, rows: Sequence[AlertRow]) -> list[Surrounded]:
    places = CommitPositions(connection, project, (commit for row in rows for commit in (row.good, row.bad)))
    found = {}
    for testbed in {row.testbed for row in rows if row.metric}:
        own: dict[tuple[object, ...], AlertRow] = {
            (*row.key, row.unit, row.better): row for row in rows if row.testbed == testbed
        }
        good = min(places.of(row.good, row.good_at) for row in own.values())
        bad = max(places.of(row.bad, row.bad_at) for row in own.values())
        runs = read_timeline(connection, project, testbed, None)
        start, end = sum(run.position < good for run in runs), sum(run.position < bad for run in runs)
        runs = runs[max(0, start - _RUNS_ON_A_SIDE) : end + _RUNS_ON_A_SIDE]
        series = [each for each in find_series(connection, project, testbed=testbed) if each.key in own]
        window = window_of(connection, series, runs[:: 1 + len(runs) // _MOST_RUNS])
        for each, values in zip(window.series, window.values, strict=True):
            row, has_value = own[each.key], ~np.isnan(values)
            place = places.of(row.bad, row.bad_at)
            split = int(has_value[: sum(run.position < place for run in window.columns)].sum())
            found[row.key] = values[has_value].tolist(), split if row.kind == "step" else None
    return [Surrounded(row, *found.get(row.key, ([], None))) for row in rows]
