"""Adding runs' values to their series."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection, bindparam, select, update

from holdpace.comparison.rows import SeriesKey
from holdpace.schema import UploadedRun
from holdpace.statistics.robust import median
from holdpace_service.history.packed_values import DISTURBED, GATED, STATUS_CODES, pack
from holdpace_service.history.tables import points, series
from holdpace_service.outbox.kinds import TaskKind
from holdpace_service.outbox.store import enqueue
from holdpace_service.projects.store import Project
from holdpace_service.runs.renames import read_renames, with_new_names
from holdpace_service.storage.bulk import Lookup, insert_rows, new_ids
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import advisory_lock

# Lets shards, further looks and an import arrive first, so that one search covers them all.
_SEARCH_DELAY_SECONDS = 5
_SERIES = Lookup(select(series.c.key, series.c.id, series.c.gated), series.c.key)
_REGATE = update(series).where(series.c.id == bindparam("series")).values(gated=bindparam("to"))


def lock_history(connection: Connection, project: Project) -> None:
    """One transaction at a time changes a project's runs. Call it before `enqueue`, or two may deadlock."""
    advisory_lock(connection, b"runs", project.id)


def index_runs(connection: Connection, project: Project, runs: Mapping[int, UploadedRun]) -> None:
    """`runs` is by row id. A changed unit or direction starts another series."""
    new_names = read_renames(connection, project)
    found = {run_id: list(_values(with_new_names(run, new_names))) for run_id, run in runs.items()}
    gated = {key: bool(flags & GATED) for values in found.values() for key, flags, _ in values}
    ids = series_ids(connection, project, gated)
    rows = [
        row
        for run_id, values in found.items()
        for row in pack(run_id, [(ids[key], flags, value) for key, flags, value in values])
    ]
    insert_rows(connection, points, rows)


def series_ids(
    connection: Connection, project: Project, gated: Mapping[SeriesKey, bool]
) -> dict[SeriesKey, int]:
    """Of these series, which are added if they are new, and record whether they are gated."""
    unknown = {lookup_key(str(project.id), *map(str, key)): key for key in gated}
    ids, regated = {}, []
    for stored_key, series_id, was_gated in _SERIES.rows(connection, unknown):
        key = unknown.pop(stored_key)
        ids[key] = series_id
        if gated[key] != was_gated:
            regated.append({"series": series_id, "to": gated[key]})
    if regated:
        connection.execute(_REGATE, regated)
    if unknown:
        # Sorted, so that a benchmark's series share a block.
        added = sorted(unknown.items(), key=lambda item: item[1])
        rows = []
        for series_id, (stored_key, key) in zip(new_ids(connection, series, len(added)), added, strict=True):
            ids[key] = series_id
            keys = {"id": series_id, "key": stored_key, "benchmark_key": lookup_key(key.benchmark)}
            rows.append(keys | key._asdict() | {"project_id": project.id, "gated": gated[key]})
        insert_rows(connection, series, rows)
    return ids


def _values(run: UploadedRun) -> Iterator[tuple[SeriesKey, int, float]]:
    for result in run.results:
        if result.failed:
            yield SeriesKey(run.testbed, *result.key, "", "", "lower"), GATED, STATUS_CODES[result.status]
        elif result.status == "ok":
            disturbed = DISTURBED * any(each.disturbed for each in result.conditions or ())
            for metric in result.metrics:
                key = SeriesKey(run.testbed, *result.key, metric.name, metric.unit, metric.better)
                yield key, disturbed | GATED * metric.gated, median(metric.samples)


def search_history(connection: Connection, project: Project, testbed: str) -> None:
    """For whatever changes a testbed's history."""
    enqueue(connection, project, TaskKind.find_alerts, testbed, _SEARCH_DELAY_SECONDS)
