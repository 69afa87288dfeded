"""What an export holds besides runs. A further kind is a record's model and one entry in `KINDS`."""

import base64
import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import Field

from holdpace.api.housekeeping import Entry
from holdpace.api.transfer import Closing
from holdpace.errors import HoldpaceError
from holdpace.limits import Limits
from holdpace.schema import Name, Strict
from holdpace.text import decode
from holdpace_service.alerts.record import AlertRecord
from holdpace_service.alerts.transfer import export_alerts, import_alert
from holdpace_service.auth.roles import Role
from holdpace_service.bot.transfer import PullRecord, export_pulls, import_pull
from holdpace_service.housekeeping.edits import replay
from holdpace_service.housekeeping.record import list_entries
from holdpace_service.projects.store import Project
from holdpace_service.storage.database import Database
from holdpace_service.traces.store import compressed_trace, store_trace, traced_runs
from holdpace_service.transfer.arrivals import reorder_history
from holdpace_service.web.json_size import check_json_size

Record = TypeVar("Record", bound=Strict)


@dataclass(frozen=True)
class Kind(Generic[Record]):
    """`model` has a field `record`, whose default names the kind. `role` is needed to import it.

    `read` is called before the runs are read, and must then settle which records there are, so that none
    names a run that the export lacks. `store` is called once the runs are in, and says if the record is new.
    """

    model: type[Record]
    role: Role
    read: Callable[[Database, Project], Iterable[Record]]
    store: Callable[[Database, Project, Record, Limits], bool]


class TraceRecord(Strict):
    record: Literal["trace"] = "trace"
    run: Name
    gzip: str = Field(description="The trace, compressed, in base64.")


def _read_traces(database: Database, project: Project) -> Iterator[TraceRecord]:
    def read(name: str) -> TraceRecord:
        with database.reading() as connection:
            stored = compressed_trace(connection, project, name) or b""
        return TraceRecord(run=name, gzip=base64.b64encode(stored).decode())

    with database.reading() as connection:
        return map(read, traced_runs(connection, project))


def _store_trace(database: Database, project: Project, record: TraceRecord, limits: Limits) -> bool:
    try:
        with gzip.open(io.BytesIO(base64.b64decode(record.gzip, validate=True))) as file:
            trace = file.read(limits.max_body_bytes + 1)
    except (ValueError, OSError, EOFError, zlib.error):
        raise HoldpaceError("gzip: must be a gzip stream in base64") from None
    limits.require("max_body_bytes", len(trace), "too large", "bytes in a trace")
    check_json_size(decode(trace), limits)
    return store_trace(database, project, record.run, trace, limits)


class HousekeepingRecord(Strict):
    record: Literal["housekeeping"] = "housekeeping"
    entry: Entry


def _read_housekeeping(database: Database, project: Project) -> list[HousekeepingRecord]:
    with database.reading() as connection:
        return [HousekeepingRecord(entry=entry) for entry in list_entries(connection, project)]


def _store_housekeeping(database: Database, project: Project, record: HousekeepingRecord, _: Limits) -> bool:
    with database.writing() as connection:
        return replay(connection, project, [record.entry]) > 0


def _close(database: Database, project: Project, _record: Closing, _: Limits) -> bool:
    reorder_history(database, project)
    return False


_KINDS: tuple[Kind[Any], ...] = (
    Kind(TraceRecord, Role.upload, _read_traces, _store_trace),
    Kind(HousekeepingRecord, Role.admin, _read_housekeeping, _store_housekeeping),
    Kind(PullRecord, Role.admin, export_pulls, import_pull),
    Kind(AlertRecord, Role.admin, export_alerts, import_alert),
    # The export writes this one itself.
    Kind(Closing, Role.upload, lambda database, project: (), _close),
)
# In the order in which they are written, and so imported.
KINDS = {kind.model.model_fields["record"].default: kind for kind in _KINDS}
