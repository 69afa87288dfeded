"""A project, piece by piece. No connection is held while a piece travels."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain

from sqlalchemy import func, select

from holdpace.api.transfer import Closing, Opening, run_line
from holdpace.params import Scalar, params_text
from holdpace.reports.spreadsheet import render_csv
from holdpace.schema import Measurement, UploadedRun
from holdpace_service.projects.store import Project
from holdpace_service.runs.documents import unpack_run
from holdpace_service.runs.tables import run_documents, runs
from holdpace_service.storage.database import Database
from holdpace_service.transfer.kinds import KINDS

_RUNS_LISTED = 1000
# Of compressed documents that are read at once, and of text that is sent at once.
_PIECE_BYTES = 1 << 18
_COLUMNS = (
    *(
        "run",
        "commit",
        "branch",
        "testbed",
        "pull_request",
        "base_commit",
        "committed_at",
        "measured_at",
        "excluded",
    ),
    *("benchmark", "params", "side", "status", "metric", "unit", "better", "gated", "sample", "value"),
)


def json_lines(database: Database, project: Project) -> Iterator[bytes]:
    records = [kind.read(database, project) for kind in KINDS.values()]
    lines = chain(
        (run_line(run, received_at) for run, received_at, _ in _runs(database, project)),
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
    heading = render_csv(_COLUMNS, [])
    tables = (render_csv(_COLUMNS, _rows(run, excluded)) for run, _, excluded in _runs(database, project))
    return _in_pieces(chain([heading], (table.removeprefix(heading) for table in tables)))


def _in_pieces(texts: Iterable[str]) -> Iterator[bytes]:
    piece = bytearray()
    for text in texts:
        piece += text.encode()
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _runs(database: Database, project: Project) -> Iterator[tuple[UploadedRun, datetime, bool]]:
    """As they arrived, up to the last that is there now. Each comes with when, and whether it is excluded."""
    with database.reading() as connection:
        last = connection.scalar(select(func.max(runs.c.id)).where(runs.c.project_id == project.id)) or 0
    ours = (
        select()
        .select_from(runs.join(run_documents))
        .where(runs.c.project_id == project.id)
        .order_by(runs.c.id)
    )
    sizes = ours.add_columns(runs.c.id, func.length(run_documents.c.document)).limit(_RUNS_LISTED)
    documents = ours.add_columns(run_documents.c.document, runs.c.received_at, runs.c.excluded)
    done = 0
    while done < last:
        with database.reading() as connection:
            end, room = last, _PIECE_BYTES
            for run_id, size in connection.execute(sizes.where(runs.c.id > done, runs.c.id <= last)).all():
                end, room = run_id, room - size
                if room <= 0:
                    break
            rows = connection.execute(documents.where(runs.c.id > done, runs.c.id <= end)).all()
        yield from ((unpack_run(document), received_at, excluded) for document, received_at, excluded in rows)
        done = end


def _rows(run: UploadedRun, excluded: bool) -> Iterator[list[Scalar]]:
    dates = [moment.isoformat() if moment else None for moment in (run.committed_at, run.measured_at)]
    where: list[Scalar] = [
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
        case = [*where, result.benchmark, params_text(result.params)]
        for side, measurement in (("head", result), ("base", result.base)):
            if measurement:
                yield from ([*case, side, measurement.status, *value] for value in _values(measurement))


def _values(measurement: Measurement) -> Iterator[list[Scalar]]:
    """A case that is not ok has no number, whatever was sent with it."""
    if measurement.status != "ok":
        yield [None] * 6
        return
    for metric in measurement.metrics:
        for number, value in enumerate(metric.samples, 1):
            yield [metric.name, metric.unit, metric.better, metric.gated, number, value]
