"""Helpers that fill a database without waiting for hundreds of thousands of uploads."""

from collections.abc import Iterable
from itertools import cycle, islice

from sqlalchemy import insert, select, text

from holdpace.schema import UploadedRun
from holdpace_service.history.tables import points
from holdpace_service.ingest.store import store_runs
from holdpace_service.runs.tables import run_documents, runs
from holdpace_service.runs.timeline import default_position
from holdpace_service.storage.bulk import insert_rows, new_ids
from holdpace_service.storage.columns import lookup_key
from service_support.runs import commit, time_of
from service_support.servers import Store

_BATCH = 2000


def store_all(stored: Store, documents: Iterable[object], batch: int = _BATCH) -> None:
    """Store runs in batches, through the code that stores uploads and imports."""
    parsed = map(UploadedRun.model_validate, documents)
    while some := list(islice(parsed, batch)):
        store_runs(stored.database, stored.project, some)


def add_older(stored: Store, count: int) -> None:
    """Put `count` commits before commit 0, with the rows that their uploads would write.

    Each run has its own id, commit, ancestors, time and position. Its document and its points are copies of
    those of a stored run, made within the database.
    """
    with stored.database.reading() as connection:
        originals = [dict(row) for row in connection.execute(select(runs).order_by(runs.c.id)).mappings()]
    commits = [commit(-back) for back in range(1, count + 18)]
    for start in range(0, count, len(originals)):
        with stored.database.writing() as connection:
            rows, ids = [], new_ids(connection, runs, min(len(originals), count - start))
            for at, (run_id, original) in enumerate(zip(ids, cycle(originals)), start):
                name, time = f"ci-{-at - 1}", time_of(-at - 1)
                rows.append(
                    original
                    | {"id": run_id, "name": name, "name_key": lookup_key(name), "commit_id": commits[at]}
                    | {"parents": commits[at + 1], "ancestors": " ".join(commits[at + 1 : at + 17])}
                    | {"committed_at": time, "measured_at": time, "place": default_position(time, run_id)}
                )
            insert_rows(connection, runs, rows)
            shift = ids[0] - originals[0]["id"]
            for table in (run_documents, points):
                copies = select(table.c.run_id + shift, *list(table.c)[1:])
                copies = copies.where(table.c.run_id <= ids[-1] - shift)
                connection.execute(insert(table).from_select(list(table.c), copies))


def finish_maintenance(stored: Store) -> None:
    """Do now what the database would do by itself after a large write, so that it disturbs no timing."""
    with stored.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        work = (
            ["PRAGMA wal_checkpoint(TRUNCATE)"]
            if stored.database.is_sqlite
            else ["VACUUM ANALYZE", "CHECKPOINT"]
        )
        for statement in work:
            connection.execute(text(statement))
