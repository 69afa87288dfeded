"""Which series and testbeds a project has."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from holdpace.comparison.rows import SeriesKey
from holdpace.params import Params, params_text
from holdpace_service.history.tables import archived_benchmarks, series
from holdpace_service.projects.store import Project
from holdpace_service.storage.columns import lookup_key

_SERIES = select(series.c.id, series.c.gated, *series.c[SeriesKey._fields]).where(
    series.c.project_id == bindparam("project")
)
_SERIES_OF_TESTBED = _SERIES.where(series.c.testbed == bindparam("testbed"))
_ARCHIVED = select(archived_benchmarks.c.benchmark).where(
    archived_benchmarks.c.project_id == bindparam("project")
)


class SeriesInfo(NamedTuple):
    key: SeriesKey
    gated: bool
    archived: bool
    id: int
    """A rename changes it, so do not store it."""

    @property
    def params(self) -> Params:
        params: Params = json.loads(self.key.params)
        return params

    @property
    def holds_failures(self) -> bool:
        return not self.key.metric


@dataclass(frozen=True)
class SeriesPage:
    series: list[SeriesInfo]
    total: int
    """On all pages."""


def list_testbeds(connection: Connection, project: Project) -> list[str]:
    """Those that have history."""
    return sorted(
        connection.scalars(select(series.c.testbed).where(series.c.project_id == project.id).distinct())
    )


def list_archived(connection: Connection, project: Project) -> list[str]:
    return sorted(connection.scalars(_ARCHIVED, {"project": project.id}))


def list_series(
    connection: Connection,
    project: Project,
    *,
    search: str = "",
    benchmark: str | None = None,
    testbed: str | None = None,
    gated: bool | None = None,
    archived: bool | None = False,
    offset: int = 0,
    limit: int | None = None,
) -> SeriesPage:
    """By benchmark, params and testbed. None takes both kinds.

    Every word of `search` must occur, in any case, in the benchmark, `name=value`, the metric or the testbed.
    """
    found = [
        each
        for each in find_series(connection, project, benchmark, testbed)
        if not each.holds_failures and gated in (None, each.gated) and archived in (None, each.archived)
    ]
    # Not in SQL, where the two databases sort and fold letters differently.
    if words := search.casefold().split():
        params = {text: params_text(json.loads(text)) for text in {each.key.params for each in found}}
        texts = (
            f"{key.benchmark} {params[key.params]} {key.metric} {key.testbed}".casefold() for key, *_ in found
        )
        found = [each for each, text in zip(found, texts, strict=True) if all(word in text for word in words)]
    found.sort(key=lambda each: (each.key[1:3], each.key.testbed, not each.gated, each.key.metric, each.id))
    return SeriesPage(found[offset:][:limit], len(found))


def find_series(
    connection: Connection, project: Project, benchmark: str | None = None, testbed: str | None = None
) -> list[SeriesInfo]:
    """In no order, and with those that hold failures."""
    query = _SERIES if testbed is None else _SERIES_OF_TESTBED
    if benchmark is not None:
        query = query.where(series.c.benchmark_key == lookup_key(benchmark))
    archived = set(list_archived(connection, project))
    rows = connection.execute(query, {"project": project.id, "testbed": testbed}).all()
    return [SeriesInfo(SeriesKey._make(row[2:]), row[1], row[3] in archived, row[0]) for row in rows]
