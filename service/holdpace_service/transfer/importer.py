"""Importing one request's worth of JSON Lines: runs, and the other records of an export."""

from datetime import datetime
from itertools import islice
from typing import Any

from holdpace.api.transfer import parse_run_line
from holdpace.errors import HoldpaceError, suggest
from holdpace.files import naming
from holdpace.limits import Limits
from holdpace.run_json import json_documents
from holdpace.schema import Strict, UploadedRun
from holdpace.text import one_line
from holdpace.validation import validate
from holdpace_service.auth.roles import Role
from holdpace_service.errors import ForbiddenError
from holdpace_service.ingest.store import store_runs
from holdpace_service.projects.store import Project
from holdpace_service.storage.database import Database
from holdpace_service.transfer.arrivals import restore_arrivals
from holdpace_service.transfer.kinds import RECORD_KINDS, RecordKind

# One transaction holds a request's runs, and other writers wait for it.
MAX_LINES = 2000


def import_lines(database: Database, project: Project, role: Role, text: str, limits: Limits) -> list[bool]:
    """Store the lines, and say of each whether it was new.

    Every line is validated before any is stored. The runs are stored first, all or none.
    """
    documents = list(islice(json_documents(text, limits), MAX_LINES + 1))
    if len(documents) > MAX_LINES:
        raise HoldpaceError(f"more than the limit of {MAX_LINES:,} lines in a request")
    runs: dict[int, tuple[UploadedRun, datetime | None]] = {}
    records: dict[int, tuple[RecordKind[Any], Strict]] = {}
    for index, (line, document) in enumerate(documents):
        with naming(f"line {line}"):
            if isinstance(document, dict) and "record" in document:
                kind = _kind_named(str(document["record"]), role)
                records[index] = kind, validate(kind.model, document)
            else:
                runs[index] = parse_run_line(document, limits)
    stored = dict(zip(runs, _store_runs(database, project, list(runs.values())), strict=True))
    for index, (kind, record) in records.items():
        stored[index] = kind.store(database, project, record, limits)
    return [stored[index] for index in range(len(documents))]


def _kind_named(name: str, role: Role) -> RecordKind[Any]:
    if name not in RECORD_KINDS:
        raise HoldpaceError(f"record: unknown kind {one_line(name, 60)!r}; {suggest(name, RECORD_KINDS)}")
    if not role.includes(needed := RECORD_KINDS[name].role):
        raise ForbiddenError(f"a {name} record needs the role '{needed}', and the token has '{role}'")
    return RECORD_KINDS[name]


def _store_runs(
    database: Database, project: Project, runs: list[tuple[UploadedRun, datetime | None]]
) -> list[bool]:
    are_new = store_runs(database, project, [run for run, _ in runs]) if runs else []
    arrivals = [(run, at) for (run, at), is_new in zip(runs, are_new, strict=True) if is_new and at]
    restore_arrivals(database, project, arrivals)
    return are_new
