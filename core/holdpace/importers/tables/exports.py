"""Reading a project's CSV export back. Nothing in it is guessed, and a run that lacks a row is refused."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from pydantic import Field

from holdpace.errors import HoldpaceError
from holdpace.export_table import COLUMNS, CONTINUED, DATE_COLUMNS, DETAILS, RUN_COLUMNS, are_export_headings
from holdpace.files import naming
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tables.chosen_columns import chosen_columns
from holdpace.importers.tables.grid import DECIMAL_MARKS, GridRow, InputTable
from holdpace.importers.tables.headings import NOTES, word_of
from holdpace.importers.tables.numbers import decimal_marks, read_number
from holdpace.importers.tables.role_cells import TRUTH, RoleCells
from holdpace.importers.tables.run_groups import RunGrouping, RunKey, check_commits
from holdpace.params import params_key
from holdpace.run_json import json_documents
from holdpace.schema import CaseKey, Run, Strict
from holdpace.text import count
from holdpace.validation import validate

_NEXT_STEP = (
    f"export it again. --ignore-columns '{DETAILS}' reads what is there as a plain table, "
    "but without rules and doubts, so that a comparison may wrongly pass"
)


class StoredRuns(list[Run]):
    """Runs that a service has stored, which open unchanged."""


class _Details(Strict):
    """What a row holds besides its cells. `cells` are those whose text is not exact in the table."""

    cells: dict[str, str] = Field(default_factory=dict)
    metric: dict[str, Any] = Field(default_factory=dict)
    case: dict[str, Any] = Field(default_factory=dict)
    run: dict[str, Any] = Field(default_factory=dict)
    rows: int = 0
    position: int = 0
    last: bool = False


_NO_DETAILS = _Details()
_Rows = list[tuple[GridRow, _Details]]


def reads_as_export(source: Source, headings: Sequence[str]) -> bool:
    """Whether these are an export's headings, and the user has not asked for a plain table."""
    if not are_export_headings(headings):
        return False
    chosen = chosen_columns(source.columns, headings)
    return not any(column == "ignored" and headings[at].lower() == DETAILS for at, column in chosen.items())


def read_export(source: Source, tables: Sequence[InputTable]) -> StoredRuns:
    """The runs of an export that are not excluded, in the order in which they arrived."""
    table = replace(tables[0], headings=list(map(word_of, tables[0].headings)))
    # Data frames write their index under no heading, and people add their notes.
    own = [each for each in table.headings if each and each not in NOTES]
    if tables[1:] or source.columns or sorted(own) != sorted(COLUMNS):
        raise HoldpaceError(f"an export is read alone, and with just its own columns; {_NEXT_STEP}")
    if decimal := source.columns.decimal:
        table = replace(table, decimal_mark=DECIMAL_MARKS[decimal])
    at = {heading: index for index, heading in enumerate(table.headings)}
    if not table.rows:
        raise HoldpaceError("the export holds no runs")
    detailed = list(_with_details(source, table, at))
    _require_all_runs(table, [details for _, details in detailed if details.rows])
    check_commits(table, at["commit"], lengths_vary=True)
    grouping = RunGrouping(table, {name: at[name] for name in (*RUN_COLUMNS, *DATE_COLUMNS, "side")})
    grouped: dict[RunKey, _Rows] = defaultdict(list)
    for row, details in detailed:
        grouped[grouping.key(row)].append((row, details))
    closings = {key: _closing(table, rows) for key, rows in grouped.items()}
    reader, runs = _RunReader(table, at), StoredRuns()
    for key in sorted(grouped, key=lambda each: closings[each].position):
        rows = grouped[key]
        if not reader.is_excluded(rows):
            fields = closings[key].run | dict(key) | grouping.dates(rows[0][0])
            with naming(f"the run that starts at {table.location(rows[0][0])}"):
                runs.append(source.run(fields | {"results": reader.results(rows)}))
    if len(runs) < len(closings):
        warn(f"left out {count(len(closings) - len(runs), 'excluded run')}")
    return runs


def _require_all_runs(table: InputTable, closings: Sequence[_Details]) -> None:
    """Each run has its position, and the last says that it is."""
    places = sorted((each.position, each.last) for each in closings)
    whole = [(position, position == len(places)) for position in range(1, len(places) + 1)]
    if not places or places != whole or table.footers:
        raise HoldpaceError(f"the export is cut short, or has lost or gained runs; {_NEXT_STEP}")


def _with_details(
    source: Source, table: InputTable, at: dict[str, int]
) -> Iterator[tuple[GridRow, _Details]]:
    """Each row with its exact cells, and its details, which may go on in the rows below it."""
    rows = iter(table.rows)
    for row in rows:
        pieces = [row.cells[at[DETAILS]]]
        if not pieces[0]:
            yield row, _NO_DETAILS
            continue
        while pieces[-1].endswith(CONTINUED) and (following := next(rows, None)):
            pieces[-1] = pieces[-1].removesuffix(CONTINUED)
            pieces.append(following.cells[at[DETAILS]].removeprefix(CONTINUED))
        try:
            [(_, document)] = json_documents("".join(pieces), source.limits)
            details = validate(_Details, document)
        except (HoldpaceError, ValueError):
            raise HoldpaceError(
                f"{table.location(row)}: the {DETAILS} are cut short or changed; {_NEXT_STEP}"
            ) from None
        row.cells[:] = map(details.cells.get, table.headings, row.cells)
        yield row, details


def _closing(table: InputTable, rows: _Rows) -> _Details:
    """The details of a run itself, which say how many rows it has."""
    found = [details for _, details in rows if details.rows]
    if [each.rows for each in found] != [len(rows)]:
        raise HoldpaceError(
            f"{table.location(rows[0][0])}: the run that starts here has lost or gained rows; {_NEXT_STEP}"
        )
    return found[0]


class _RunReader:
    """Puts the rows of a run together as its results."""

    def __init__(self, table: InputTable, at: dict[str, int]) -> None:
        self._table, self._at, self._cells = table, at, RoleCells(table, at)
        self._marks = decimal_marks(table, [at["sample"], at["value"]])

    def is_excluded(self, rows: _Rows) -> bool:
        excluded = [row for row, _ in rows if self._truth(row, "excluded")]
        if 0 < len(excluded) < len(rows):
            raise HoldpaceError(f"{self._table.location(excluded[0])}: only a whole run can be excluded")
        return bool(excluded)

    def results(self, rows: _Rows) -> list[dict[str, Any]]:
        # A run with no results has one row, for its details.
        if len(rows) == 1 and not (
            self._cells.text(rows[0][0], "status") or self._cells.text(rows[0][0], "value")
        ):
            return []
        cases: dict[CaseKey, dict[str, Any]] = {}
        sides: dict[tuple[CaseKey, bool], _Rows] = defaultdict(list)
        for row, details in rows:
            benchmark, params, side = (
                self._cells.text(row, "benchmark"),
                self._cells.params(row),
                self._cells.text(row, "side"),
            )
            if not benchmark:
                raise self._cells.error(row, "benchmark", "names no benchmark")
            if side not in ("head", "base"):
                raise self._cells.error(row, "side", "is neither head nor base")
            key = benchmark, params_key(params)
            cases.setdefault(key, {"benchmark": benchmark, "params": params})
            sides[key, side == "base"].append((row, details))
        for (key, is_base), own in sides.items():
            measurement = self._measurement(own)
            cases[key] |= {"base": measurement} if is_base else measurement
        return list(cases.values())

    def _measurement(self, rows: _Rows) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        metrics: dict[str, dict[str, Any]] = {}
        for _, details in rows:
            fields |= details.case
        self._require_alike(rows)
        if (status := self._cells.text(rows[0][0], "status")) != "ok":
            return fields | {"status": status}
        # A spreadsheet may have sorted them.
        for row, details in sorted(rows, key=lambda each: self._number(each[0], "sample")):
            name, gated = self._cells.text(row, "metric"), self._truth(row, "gated")
            kind = {
                "unit": self._cells.text(row, "unit"),
                "better": self._cells.text(row, "better"),
                "gated": gated,
            }
            metric = metrics.setdefault(name, details.metric | kind | {"name": name, "samples": []})
            metric["samples"].append(self._number(row, "value"))
        return fields | {"metrics": list(metrics.values())}

    def _require_alike(self, rows: _Rows) -> None:
        """Refuse an edit of only some rows of a case or a metric, which would be lost."""
        first: dict[tuple[str, str], str] = {}
        for (row, _), column in product(rows, ("status", "unit", "better", "gated")):
            key = column, "" if column == "status" else self._cells.text(row, "metric")
            if first.setdefault(key, self._cells.text(row, column)) != self._cells.text(row, column):
                raise HoldpaceError(f"{self._table.location(row)}: {column!r} differs within one case")

    def _number(self, row: GridRow, column: str) -> float:
        found = read_number(
            self._table, self._at[column], self._cells.text(row, column), self._marks[self._at[column]]
        )
        if found is None or found[1]:
            raise self._cells.error(row, column, "is not a number")
        return found[0]

    def _truth(self, row: GridRow, column: str) -> bool:
        # Data frames write a column with empty cells as fractions.
        truth = TRUTH.get(re.sub("[.,]0$", "", self._cells.text(row, column).lower()))
        if truth is None:
            raise self._cells.error(row, column, "is neither true nor false")
        return truth
