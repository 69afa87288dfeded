"""Storing runs: each whole, once, and indexed in the same transaction."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from holdpace.comparison.environments import platform_key
from holdpace.schema import UploadedRun
from holdpace_service.history.commit_order import default_position, place_commits
from holdpace_service.history.index import index_runs, lock_history
from holdpace_service.ingest.follow_up import follow_up
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import pin_commits
from holdpace_service.runs.documents import pack_run, unpack_run
from holdpace_service.runs.tables import IN_PROJECT, run_documents, runs, testbed_key
from holdpace_service.storage.bulk import Lookup, expect_rows, insert_rows, new_ids
from holdpace_service.storage.columns import lookup_key
from holdpace_service.storage.database import Database

_ANCESTORS_INDEXED = 16
_CONTENTS = Lookup(
    select(runs.c.name_key, runs.c.content_digest, run_documents.c.document)
    .join(run_documents)
    .where(IN_PROJECT),
    runs.c.name_key,
)


class IdTakenError(Exception):
    """A run with the id `name` and other content is stored."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class _Prepared(NamedTuple):
    """What can be worked out before other writers have to wait."""

    run: UploadedRun
    row: dict[str, Any]
    document: bytes


def store_run(database: Database, project: Project, run: UploadedRun) -> bool:
    """Store a run whole. False if this very run was stored before."""
    return store_runs(database, project, [run])[0]


def store_runs(database: Database, project: Project, runs: Sequence[UploadedRun]) -> list[bool]:
    """Store all or none, and say of each whether it is new. A few thousand at a time is quickest."""
    prepared = [_prepare(project, run) for run in runs]
    with database.writing() as connection:
        return _store(connection, project, prepared)


def store_run_in(connection: Connection, project: Project, run: UploadedRun) -> bool:
    """Within the caller's writing transaction, before it enqueues anything. A refusal writes nothing."""
    return _store(connection, project, [_prepare(project, run)])[0]


def _store(connection: Connection, project: Project, prepared: list[_Prepared]) -> list[bool]:
    # Of simultaneous uploads one inserts. The others wait here for its commit, and then find it.
    lock_history(connection, project)
    expect_rows(connection, len(prepared))
    stored = _CONTENTS.rows(connection, {each.row["name_key"] for each in prepared}, project=project.id)
    contents, are_new = {key: (digest, document) for key, digest, document in stored}, []
    for run, row, document in prepared:
        are_new.append(row["name_key"] not in contents)
        digest, known = contents.setdefault(row["name_key"], (None, document))
        # A trimmed run comes again as it was uploaded, or from an export as it is now.
        if known != document and run.digest() not in (digest, unpack_run(known).digest()):
            raise IdTakenError(run.id)
    if new := list(compress(prepared, are_new)):
        _insert(connection, project, new)
        follow_up(connection, project, [each.run for each in new])
    return are_new


def _insert(connection: Connection, project: Project, new: list[_Prepared]) -> None:
    pinned = pin_commits(connection, project, dict.fromkeys(each.run.commit for each in new))
    history, documents = {}, []
    for run_id, (run, row, document) in zip(new_ids(connection, runs, len(new)), new, strict=True):
        row.update(id=run_id, commit_id=pinned[run.commit])
        documents.append({"run_id": run_id, "document": document})
        if row["in_history"]:
            row["place"] = default_position(row["committed_at"] or row["measured_at"], run_id)
            history[run_id] = run
    insert_rows(connection, runs, [each.row for each in new])
    insert_rows(connection, run_documents, documents)
    if history:
        named = {each for _, row, _ in new for each in f"{row['parents']} {row['ancestors']}".split()}
        place_commits(connection, project, {pinned[run.commit] for run in history.values()}, named)
        index_runs(connection, project, history)


def _prepare(project: Project, run: UploadedRun) -> _Prepared:
    return _Prepared(run, _row_of(project, run), pack_run(run))


@lru_cache(maxsize=4)
def _keys_of(project_id: int, testbed: str, environments: str) -> dict[str, object]:
    """The runs of an import mostly share these."""
    return {
        "testbed_key": testbed_key(project_id, testbed),
        "environment_key": lookup_key(environments),
        "platform_key": platform_key(json.loads(environments)[0]),
    }


def _row_of(project: Project, run: UploadedRun) -> dict[str, Any]:
    now = datetime.now(UTC)
    ancestors = run.ancestors or ([run.base_commit, *run.base_ancestors] if run.base_commit else [])
    return {
        "project_id": project.id,
        "name": run.id,
        "name_key": lookup_key(run.id),
        "content_digest": None,
        "commit_id": run.commit,
        "parents": " ".join(run.parents),
        "ancestors": " ".join(ancestors[:_ANCESTORS_INDEXED]),
        "branch": run.branch,
        "testbed": run.testbed,
        "pull_request": run.pull_request,
        "base_commit_id": run.base_commit,
        "paired": run.paired,
        "excluded": False,
        "trimmed": False,
        "place": None,
        "in_history": run.branch == project.default_branch and run.pull_request is None and not run.paired,
        **_keys_of(project.id, run.testbed, run.environment_key),
        "max_looks": run.max_looks,
        "result_count": len(run.results),
        "failed_count": sum(result.failed for result in run.results),
        "committed_at": run.committed_at,
        "measured_at": run.measured_at or now,
        "received_at": now,
    }
