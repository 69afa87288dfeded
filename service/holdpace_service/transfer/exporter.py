"""Streaming a project as JSON Lines or CSV. No database connection is held while a piece is sent."""

from collections.abc import Iterable, Iterator
from itertools import chain

from holdpace.api.transfer import Closing, Opening, run_line
from holdpace.params import Scalar, params_text
from holdpace.reports.spreadsheet import render_csv
from holdpace.schema import Measurement, UploadedRun
from holdpace_service.projects.store import Project
from holdpace_service.runs.store import runs_in_arrival_order
from holdpace_service.storage.database import Database
from holdpace_service.transfer.kinds import RECORD_KINDS

# The size of the compressed documents that are read at once, and of the text that is sent at once.
_PIECE_BYTES = 1 << 18
_RUN_COLUMNS = ("run", "commit", "branch", "testbed", "pull_request", "base_commit")
_CASE_COLUMNS = ("benchmark", "params", "side", "status")
_SAMPLE_COLUMNS = ("metric", "unit", "better", "gated", "sample", "value")
_COLUMNS = (*_RUN_COLUMNS, "committed_at", "measured_at", "excluded", *_CASE_COLUMNS, *_SAMPLE_COLUMNS)


def json_lines(database: Database, project: Project) -> Iterator[bytes]:
    """Stream the whole project: an opening line, the runs, the other records and a closing line."""
    records = [kind.read(database, project) for kind in RECORD_KINDS.values()]
    runs = runs_in_arrival_order(database, project, _PIECE_BYTES)
    lines = chain(
        (run_line(run, received_at) for run, received_at, _ in runs),
        (record.model_dump_json() for kind in records for record in kind),
    )

    def whole() -> Iterator[str]:
        yield Opening(project=project.name, default_branch=project.default_branch).model_dump_json()
        written = 0
        for line in lines:
            written += 1
            yield line
        yield Closing(lines=written).model_dump_json()

    return _in_pieces(f"{line}\n" for line in whole())


def csv_table(database: Database, project: Project) -> Iterator[bytes]:
    """Stream a table with one row for each sample."""
    heading = render_csv(_COLUMNS, [])
    runs = runs_in_arrival_order(database, project, _PIECE_BYTES)
    tables = (render_csv(_COLUMNS, _rows(run, excluded)) for run, _, excluded in runs)
    return _in_pieces(chain([heading], (table.removeprefix(heading) for table in tables)))


def _in_pieces(texts: Iterable[str]) -> Iterator[bytes]:
    piece = bytearray()
    for text in texts:
        piece += text.encode()
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _rows(run: UploadedRun, excluded: bool) -> Iterator[list[Scalar]]:
    dates = [moment.isoformat() if moment else None for moment in (run.committed_at, run.measured_at)]
    of_run: list[Scalar] = [
        run.id,
        run.commit,
        run.branch,
        run.testbed,
        run.pull_request,
        run.base_commit,
        *dates,
        excluded,
    ]
    for result in run.results:
        case = [*of_run, result.benchmark, params_text(result.params)]
        for side, measurement in (("head", result), ("base", result.base)):
            if measurement:
                yield from ([*case, side, measurement.status, *value] for value in _values(measurement))


def _values(measurement: Measurement) -> Iterator[list[Scalar]]:
    """Yield the sample columns. A case that is not ok gets one empty row, whatever was sent with it."""
    if measurement.status != "ok":
        yield [None] * len(_SAMPLE_COLUMNS)
        return
    for metric in measurement.metrics:
        for number, value in enumerate(metric.samples, 1):
            yield [metric.name, metric.unit, metric.better, metric.gated, number, value]
