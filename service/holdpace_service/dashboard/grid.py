"""A run's results as a grid: a row for each model, and a column for each batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from holdpace.params import Params, Scalar, params_key, value_text
from holdpace.schema import Metric, Result
from holdpace.statistics.robust import median
from holdpace_service.dashboard.case_search import case_order, value_order

_MOST_COLUMNS = 10
NO_BATCH = ""


class Cell(NamedTuple):
    number: int
    """The result's place in the run, from 0."""
    result: Result

    @property
    def headline(self) -> Metric | None:
        metrics = self.result.metrics if self.result.status == "ok" else []
        return next((each for each in metrics if each.gated), next(iter(metrics), None))

    @property
    def value(self) -> float | None:
        return median(self.headline.samples) if self.headline else None


class GridRow(NamedTuple):
    benchmark: str
    params: Params
    cells: dict[str, Cell]


@dataclass(frozen=True)
class Grid:
    columns: list[str]
    rows: list[GridRow]
    """Those with a failure first."""


def grid_of(cells: Sequence[Cell]) -> Grid:
    """With too many batches for columns, each case gets a row."""
    batches: dict[str, Scalar] = {
        value_text(params["batch"]): params["batch"]
        for cell in cells
        if "batch" in (params := cell.result.params)
    }
    by_batch = len(batches) <= _MOST_COLUMNS and NO_BATCH not in batches
    rows: dict[tuple[str, str], GridRow] = {}
    for cell in cells:
        benchmark, params = cell.result.benchmark, dict(cell.result.params)
        column = value_text(params.pop("batch")) if by_batch and "batch" in params else NO_BATCH
        rows.setdefault((benchmark, params_key(params)), GridRow(benchmark, params, {})).cells[column] = cell
    used = {column for row in rows.values() for column in row.cells}
    return Grid(
        sorted(used, key=lambda column: value_order(batches.get(column))),
        sorted(rows.values(), key=lambda row: (not _has_failure(row), case_order(row.benchmark, row.params))),
    )


def _has_failure(row: GridRow) -> bool:
    return any(cell.result.failed for cell in row.cells.values())
