"""Streaming a project as JSON Lines or CSV. No database connection is held while a piece is sent."""

from collections.abc import Iterator
from itertools import chain, islice

from holdpace.api.transfer import Closing, Opening, run_line
from holdpace.export_table import COLUMNS, export_rows
from holdpace.reports.spreadsheet import render_csv
from holdpace_service.projects.store import Project
from holdpace_service.runs.store import runs_in_arrival_order
from holdpace_service.storage.database import Database
from holdpace_service.transfer.kinds import RECORD_KINDS

# The size of the compressed documents that are read at once.
_PIECE_BYTES = 1 << 18
_ROWS_AT_ONCE = 2000


def json_lines(database: Database, project: Project) -> Iterator[bytes]:
    """Stream the whole project: an opening line, the runs with the other records, and a closing line."""
    records = [(kind, kind.read(database, project)) for kind in RECORD_KINDS.values()]
    runs = runs_in_arrival_order(database, project, _PIECE_BYTES)
    lines = chain(
        (record.model_dump_json() for kind, own in records if kind.before_runs for record in own),
        (run_line(run, received_at) for run, received_at, _ in runs),
        (record.model_dump_json() for kind, own in records if not kind.before_runs for record in own),
    )
    yield _line(Opening(project=project.name, default_branch=project.default_branch).model_dump_json())
    written = 0
    for line in lines:
        written += 1
        yield _line(line)
    yield _line(Closing(lines=written).model_dump_json())


def csv_table(database: Database, project: Project) -> Iterator[bytes]:
    """Stream a table with one row for each sample."""
    heading = render_csv(COLUMNS, [])
    yield heading.encode()
    runs = runs_in_arrival_order(database, project, _PIECE_BYTES)
    rows = export_rows((run, excluded) for run, _, excluded in runs)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        yield render_csv(COLUMNS, some).removeprefix(heading).encode()


def _line(text: str) -> bytes:
    return text.encode() + b"\n"
