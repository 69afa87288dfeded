"""Adding a run's values to their series."""

from sqlalchemy import Connection, insert, select

from holdpace.comparison.combining import median
from holdpace.schema import UploadedRun
from holdpace_service.history.tables import points, series
from holdpace_service.projects.store import Project
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import insert_new

_KEYS_PER_QUERY = 5_000
_NAMES = ("testbed", "benchmark", "params", "metric", "unit", "better")


def index_run(connection: Connection, project: Project, run_id: int, run: UploadedRun) -> None:
    """A changed unit or direction starts another series, and a failed case adds no point."""
    names, values = {}, {}
    for result in run.results:
        for metric in result.metrics if result.status == "ok" else ():
            identity = (run.testbed, *result.key, metric.name, metric.unit, metric.better)
            key = lookup_key(*identity)
            names[key] = dict(zip(_NAMES, identity, strict=True))
            values[key] = {"value": median(metric.samples), "gated": metric.gated}
    ids = _series_ids(connection, project, list(values))
    # Sorted, so that two uploads which add the same series cannot deadlock.
    if unknown := sorted(values.keys() - ids.keys()):
        rows = [
            {"project_id": project.id, "key": key, "benchmark_key": lookup_key(names[key]["benchmark"])}
            | names[key]
            for key in unknown
        ]
        connection.execute(insert_new(connection, series), rows)
        ids |= _series_ids(connection, project, unknown)
    if values:
        new_points = [{"series_id": ids[key], "run_id": run_id, **values[key]} for key in values]
        connection.execute(insert(points), new_points)


def _series_ids(connection: Connection, project: Project, keys: list[bytes]) -> dict[bytes, int]:
    query = select(series.c.key, series.c.id).where(series.c.project_id == project.id)
    return {
        key: series_id
        for start in range(0, len(keys), _KEYS_PER_QUERY)
        for key, series_id in connection.execute(
            query.where(series.c.key.in_(keys[start : start + _KEYS_PER_QUERY]))
        )
    }
