"""What one row of a table says about one case."""

import json
import re
from dataclasses import dataclass
from typing import Any

from holdpace.errors import HoldpaceError
from holdpace.importers.directions import direction
from holdpace.importers.source import Source
from holdpace.importers.tables.columns import Columns
from holdpace.importers.tables.grid import GridRow, Table, Typed
from holdpace.importers.tables.headings import Heading, known_unit, word_of
from holdpace.importers.tables.numbers import decimal_marks, number, read_number, split_number
from holdpace.importers.tables.statuses import is_not_a_number, status_in
from holdpace.params import Params, Scalar, canonical
from holdpace.schema import Better, Status
from holdpace.text import one_line
from holdpace.units import base_unit

_BETTER: dict[str, Better] = {
    **dict.fromkeys(("higher", "high", "bigger", "more", "up"), "higher"),
    **dict.fromkeys(("lower", "low", "smaller", "less", "down"), "lower"),
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Reading:
    """One cell of a metric. `value` is in the base unit, and None where the cell is empty."""

    name: str
    value: float | None = None
    unit: str = ""
    better: Better = "lower"
    gated: bool | None = None


class Cases:
    """Reads the rows of one table."""

    def __init__(self, table: Table, columns: Columns, source: Source) -> None:
        self._table, self._columns, self._source = table, columns, source
        self._marks = decimal_marks(table, list(columns.metrics))
        marks = set(self._marks.values())
        mark = marks.pop() if len(marks) == 1 else None
        self._params = {
            index: {cell: _param(cell, mark) for cell in table.column(index) if cell}
            for index in columns.params
        }
        self._listed_params: dict[str, Params] = {"": {}}
        if "benchmark" not in columns.roles and not source.name:
            raise HoldpaceError("no column names the benchmark: head one 'benchmark', or give --name")
        if "unit" in columns.roles and sum(heading.unit is None for heading in columns.metrics.values()) > 1:
            raise HoldpaceError("one unit column cannot serve several metrics; put each unit in its heading")

    def benchmark(self, row: GridRow) -> str | None:
        name = self._cell(row, "benchmark") if "benchmark" in self._columns.roles else self._source.name
        if not name and any(split_number(row.cells[index]) for index in self._columns.metrics):
            raise HoldpaceError(f"{self._table.place(row)}: the row has a value but no benchmark; name it")
        return str(name) if name and name.lower() not in ("nan", "#n/a") else None

    def params(self, row: GridRow) -> Params:
        cells = row.cells
        own = {name: self._params[at][cells[at]] for at, name in self._columns.params.items() if cells[at]}
        listed = self._cell(row, "params")
        if listed not in self._listed_params:
            try:
                self._listed_params[listed] = _listed_params(listed)
            except (ValueError, RecursionError):
                raise self._fault(row, "params", "is neither a JSON object nor name=value words") from None
        return self._listed_params[listed] | own

    def side(self, row: GridRow) -> str:
        side = self._cell(row, "side").lower() or "head"
        if side not in ("head", "base"):
            raise self._fault(row, "side", "is neither head nor base")
        return side

    def is_excluded(self, row: GridRow) -> bool:
        return _TRUTH.get(self._cell(row, "excluded").lower(), False)

    def outcome(self, row: GridRow) -> tuple[Status, str | None, list[Reading]]:
        """A failure in any cell is the whole case's."""
        said, message = self._cell(row, "status"), self._cell(row, "message") or None
        status = status_in(said) if said else "ok"
        if status is None:
            raise self._fault(row, "status", "is no known status; write ok, failed, oom, timeout or skipped")
        if status != "ok":
            return status, message or (None if said == status else said), []
        readings: list[Reading] = []
        for index, heading in self._columns.metrics.items():
            cell = row.cells[index]
            name = (self._cell(row, "metric") if heading.role == "value" else "") or heading.name
            if found := read_number(self._table, index, cell, self._marks[index]):
                reading = self._reading(row, heading, name, *found)
                if found[0] < 0 and reading.unit == "s" and not readings and reading.gated is not False:
                    return "crash", message or f"{name} is {cell}", []
                readings.append(reading)
                continue
            status = status_in(cell)
            if status in (None, "ok"):
                raise self._table.fault(index, cell, "is neither a number nor a word such as failed or oom")
            # Data frames write NaN for a further metric that a case does not have.
            if status != "skipped" and not (readings and is_not_a_number(cell)):
                return status or "crash", message or f"{name} is {cell}", []
            readings.append(Reading(name))
        return "ok", message, readings

    def _reading(self, row: GridRow, heading: Heading, name: str, value: float, own: str | None) -> Reading:
        stated = heading.unit or self._cell(row, "unit")
        if split_number(stated) and not stated.startswith("1/"):
            raise self._fault(row, "unit", "is no unit; does a cell before it hold the separator?")
        unit, factor = base_unit(known_unit(own or stated))
        # In `5k` or `3M`, the letter is a part of the number.
        if own and (base_unit(known_unit(stated))[0] != unit if stated else own in ("k", "K", "M", "G", "m")):
            raise HoldpaceError(
                f"{self._table.place(row)}: {name!r} ends in {own!r}, which is not its unit; "
                "write the number alone"
            )
        said = word_of(self._cell(row, "better")).removesuffix("_is_better")
        gated = self._cell(row, "gated").lower()
        if said and said not in _BETTER:
            raise self._fault(row, "better", "is neither higher nor lower")
        if gated and gated not in _TRUTH:
            raise self._fault(row, "gated", "is neither true nor false")
        is_first = heading is next(iter(self._columns.metrics.values()))
        better = (_BETTER.get(said) if is_first else None) or direction(name, unit) or self._source.better
        if better is None:
            raise HoldpaceError(
                f"{self._table.place(row)}: nothing says whether more {one_line(name, 60)!r} is better; "
                "give --better higher or --better lower, or add a 'better' column"
            )
        value = value * factor.numerator / factor.denominator
        return Reading(name, value, unit, better, _TRUTH.get(gated) if is_first else None)

    def _cell(self, row: GridRow, role: str) -> str:
        index = self._columns.roles.get(role)
        return "" if index is None else row.cells[index]

    def _fault(self, row: GridRow, role: str, cause: str) -> HoldpaceError:
        if role not in self._columns.roles:
            return HoldpaceError(f"{self._table.place(row)}: the {role} {cause}")
        return self._table.fault(self._columns.roles[role], self._cell(row, role), cause)


def _param(cell: str, mark: str | None) -> Scalar:
    """`1,024`, `64.00` and `0,5` are numbers. `1.10` may be a version, and `007` is a name."""
    parts = split_number(cell)
    if parts and parts[0] == cell and not cell.isdigit():
        value = number(cell, "." if isinstance(cell, Typed) else mark or ".")
        if value is not None and ("," in cell or value.is_integer()) and "e" not in cell.lower():
            return canonical(value)
    return canonical(cell.lower() if cell.lower() in ("true", "false") else str(cell))


def _listed_params(text: str) -> Params:
    params: dict[str, Any]
    if text.startswith("{"):
        params = json.loads(text)
    else:
        words = (word.split("=", 1) for word in re.split(r"[ ,;](?=[^ ,;=]++=)", text))
        params = {name: None if value == "null" else value.rstrip(" ,;") for name, value in words}
    if not all(isinstance(value, Scalar) for value in params.values()):
        raise ValueError(text)
    return {name: canonical(value) for name, value in params.items()}
