"""Reading one row of a table: its benchmark, params, status and metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from holdpace.errors import HoldpaceError
from holdpace.importers.directions import direction
from holdpace.importers.long_names import fitted
from holdpace.importers.rounding import last_digit, rounding_of
from holdpace.importers.source import Source
from holdpace.importers.tables.columns import Columns
from holdpace.importers.tables.cut_rows import check_last_row, possible_losses
from holdpace.importers.tables.grid import GridRow, InputTable, WorkbookNumber
from holdpace.importers.tables.headings import Heading, known_unit, word_of
from holdpace.importers.tables.number_cells import split_number
from holdpace.importers.tables.numbers import decimal_marks, number, read_number
from holdpace.importers.tables.role_cells import TRUTH, RoleCells
from holdpace.importers.tables.statuses import is_not_a_number, read_note, status_in
from holdpace.metric_kinds import is_aside
from holdpace.params import Params, Scalar, canonical
from holdpace.schema import Better, Status
from holdpace.schema.results import CutLoss
from holdpace.text import one_line
from holdpace.units import base_unit

_BETTER: dict[str, Better] = {
    **dict.fromkeys(("higher", "high", "bigger", "more", "up"), "higher"),
    **dict.fromkeys(("lower", "low", "smaller", "less", "down"), "lower"),
}
# So few do not show that anything was rounded.
_FEW_WHOLE_NUMBERS = 3


@dataclass(frozen=True)
class MetricCell:
    """One cell of a metric. `value` is in the base unit, and None where the cell is empty."""

    name: str
    value: float | None = None
    unit: str = ""
    better: Better = "lower"
    gated: bool | None = None
    rounding: float | None = field(default=None, compare=False)
    cut_step: float | None = field(default=None, compare=False)
    cut_losses: tuple[CutLoss, ...] = field(default=(), compare=False)


class Measurement(NamedTuple):
    """What a row says. `fails_only_by_note` is for one with values, whose note may be misread."""

    status: Status
    message: str | None
    metric_cells: Sequence[MetricCell] = ()
    fails_only_by_note: bool = False


# A result needs a metric, and a table of checks has none.
_PASSED = MetricCell("passed", 1, "", "higher", gated=True)


class RowReader:
    """Reads the rows of one table."""

    def __init__(self, table: InputTable, columns: Columns, source: Source) -> None:
        self._table, self._columns, self._source = table, columns, source
        self._last = check_last_row(source, table, columns)
        self._marks = decimal_marks(table, list(columns.metrics))
        # An export's numbers are exact.
        rounded = {} if "side" in columns.roles else self._marks
        self._steps = {index: _step(table.column(index), mark or ".") for index, mark in rounded.items()}
        marks = set(self._marks.values())
        mark = marks.pop() if len(marks) == 1 else None
        self._params = {
            index: {cell: _param(fitted(cell, source.limits), mark) for cell in table.column(index) if cell}
            for index in columns.params
        }
        self._cells = RoleCells(table, columns.roles)
        without_unit = [heading for heading in columns.metrics.values() if heading.unit is None]
        if "unit" in columns.roles and len(without_unit) > 1:
            raise HoldpaceError("one unit column cannot serve several metrics; put each unit in its heading")

    def benchmark(self, row: GridRow) -> str | None:
        """The row's benchmark, or None for a row that names none."""
        if "benchmark" not in self._columns.roles:
            return self._source.name or self._columns.benchmark
        name = self._cells.text(row, "benchmark")
        if not name and any(split_number(row.cells[index]) for index in self._columns.metrics):
            raise HoldpaceError(f"{self._table.location(row)}: the row has a value but no benchmark; name it")
        return (
            fitted(str(name), self._source.limits) if name and name.lower() not in ("nan", "#n/a") else None
        )

    def params(self, row: GridRow) -> Params:
        cells = row.cells
        own = {name: self._params[at][cells[at]] for at, name in self._columns.params.items() if cells[at]}
        return self._cells.params(row) | own

    def side(self, row: GridRow) -> str:
        side = self._cells.text(row, "side").lower() or "head"
        if side not in ("head", "base"):
            raise self._cells.error(row, "side", "is neither head nor base")
        return side

    def is_excluded(self, row: GridRow) -> bool:
        return TRUTH.get(self._cells.text(row, "excluded").lower(), False)

    def measurement(self, row: GridRow) -> Measurement:
        """The row's status, message and metrics. A failure in any cell fails the whole case."""
        written, message = self._cells.text(row, "status"), self._cells.text(row, "message") or None
        status = status_in(written) if written else "ok"
        if status is None:
            raise self._cells.error(
                row, "status", "is no known status; write ok, failed, oom, timeout or skipped"
            )
        if status != "ok":
            return Measurement(status, message or (None if written == status else written))
        if failure := self._failed_check(row, message):
            return failure
        if not self._columns.metrics:
            return Measurement("ok", message, [_PASSED])
        metric_cells: list[MetricCell] = []
        for index, heading in self._columns.metrics.items():
            cell = row.cells[index]
            name = (self._cells.text(row, "metric") if heading.role == "value" else "") or heading.name
            name = fitted(name, self._source.limits)
            if found := read_number(self._table, index, cell, self._marks[index]):
                metric_cell = self._metric_cell(row, heading, name, *found)
                if (
                    found[0] < 0
                    and metric_cell.unit == "s"
                    and not metric_cells
                    and metric_cell.gated is not False
                ):
                    return Measurement("crash", message or f"{name} is {cell}")
                is_last = self._last and self._last.row is row and self._last.column == index
                losses = possible_losses(self._table.column(index), self._marks[index]) if is_last else None
                if losses is not None:
                    step = last_digit(cell, self._marks[index] or ".")
                    share = min(step / found[0], 1) if found[0] else 1
                    metric_cell = replace(metric_cell, cut_step=share, cut_losses=losses)
                rounding = rounding_of(found[0], self._steps.get(index, 0))
                if rounding and not is_aside(name, metric_cell.unit):
                    metric_cell = replace(metric_cell, rounding=rounding)
                metric_cells.append(metric_cell)
                continue
            status = status_in(cell)
            if status in (None, "ok"):
                raise self._table.cell_error(
                    index, cell, "is neither a number nor a word such as failed or oom"
                )
            # Data frames write NaN for a further metric that a case does not have.
            if status != "skipped" and not (metric_cells and is_not_a_number(cell)):
                return Measurement(status or "crash", message or f"{name} is {cell}")
            metric_cells.append(MetricCell(name, gated=heading.gated))
        return Measurement("ok", message, metric_cells)

    def _failed_check(self, row: GridRow, message: str | None) -> Measurement | None:
        """The first failure in the row's checks and notes."""
        failed: dict[int, Status] = {}
        for index, column in self._columns.statuses.items():
            cell = row.cells[index]
            status = column.read(cell) if cell else "ok"
            if status is None and not failed:
                raise self._table.cell_error(index, cell, "is no known status")
            if status != "ok":
                failed[index] = status or "crash"
        if not failed:
            return None
        first = next(iter(failed))
        message = message or one_line(f"{self._table.headings[first]} is {row.cells[first]}", 400)
        is_by_note = all(self._columns.statuses[index].read is read_note for index in failed)
        has_values = any(split_number(row.cells[index]) for index in self._columns.metrics)
        return Measurement(failed[first], message, fails_only_by_note=is_by_note and has_values)

    def _metric_cell(
        self, row: GridRow, heading: Heading, name: str, value: float, own: str | None
    ) -> MetricCell:
        stated = heading.unit or self._cells.text(row, "unit")
        if split_number(stated) and not stated.startswith("1/"):
            raise self._cells.error(row, "unit", "is no unit; does a cell before it hold the separator?")
        unit, factor = base_unit(known_unit(own or stated))
        contradicts_stated = bool(stated) and base_unit(known_unit(stated))[0] != unit
        # In `5k` or `3M`, the letter is a part of the number.
        is_multiplier = not stated and own in ("k", "K", "M", "G", "m")
        if own and (contradicts_stated or is_multiplier):
            raise HoldpaceError(
                f"{self._table.location(row)}: {name!r} ends in {own!r}, which is not its unit; "
                "write the number alone"
            )
        written = word_of(self._cells.text(row, "better")).removesuffix("_is_better")
        gated = self._cells.text(row, "gated").lower()
        if written and written not in _BETTER:
            raise self._cells.error(row, "better", "is neither higher nor lower")
        if gated and gated not in TRUTH:
            raise self._cells.error(row, "gated", "is neither true nor false")
        is_first = heading is next(iter(self._columns.metrics.values()))
        stated_better = heading.better or (_BETTER.get(written) if is_first else None)
        better = stated_better or direction(name, unit) or self._source.better
        if better is None:
            raise HoldpaceError(
                f"{self._table.location(row)}: nothing says whether more {one_line(name, 60)!r} is better; "
                "give --better higher or --better lower, or add a 'better' column"
            )
        value = value * factor.numerator / factor.denominator
        return MetricCell(
            name, value, unit, better, TRUTH.get(gated, heading.gated) if is_first else heading.gated
        )


def _step(cells: Sequence[str], mark: str) -> float:
    """What a column was rounded to. It is the finest of its cells, since programs drop a last 0."""
    written = [found[0] for cell in cells if (found := split_number(cell))]
    mark = "." if any(isinstance(cell, WorkbookNumber) for cell in cells) else mark
    step = min((last_digit(digits, mark) for digits in set(written)), default=0)
    return 0 if step >= 1 and len(written) <= _FEW_WHOLE_NUMBERS else step


def _param(cell: str, mark: str | None) -> Scalar:
    """A cell as a param's value. `1,024`, `64.00` and `0,5` are numbers; `1.10` and `007` stay text."""
    parts = split_number(cell)
    if parts and parts[0] == cell and not cell.isdigit():
        value = number(cell, "." if isinstance(cell, WorkbookNumber) else mark or ".")
        if value is not None and ("," in cell or value.is_integer()) and "e" not in cell.lower():
            return canonical(value)
    return canonical(cell.lower() if cell.lower() in ("true", "false") else str(cell))
