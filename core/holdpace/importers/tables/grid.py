"""Finding the table in rows of cells: its headings and its body, without titles, comments and footers."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple, Self

from holdpace.column_options import ColumnOptions
from holdpace.errors import HoldpaceError
from holdpace.export_table import are_export_headings
from holdpace.importers.tables.header_row import find_header
from holdpace.importers.tables.headings import is_unit
from holdpace.text import CONTROL_CHARACTER, one_line

ROWS_ABOVE_HEADER = 50
# Well above what the limits on params and metrics allow. Short rows are filled up to the headings.
MOST_COLUMNS = 256
RULE = re.compile(r"[-=+:|\s\u2500-\u257f]{3,}")
DECIMAL_MARKS = {"point": ".", "comma": ","}
_DECIMAL_LINE = re.compile(r"decimal=(point|comma)", re.IGNORECASE)


class WorkbookNumber(str):
    """A workbook's number, in Python's spelling, which no locale makes ambiguous."""


class GridRow(NamedTuple):
    """The cells of a row, with its number in the file."""

    number: int
    cells: list[str]


@dataclass(frozen=True)
class InputTable:
    """A table in a user's file. Each row has a cell for each heading.

    `row_label` goes before a row's number in messages: `line`, or `sheet 'Results', row`. `environment` is
    what the text around the table says of the machine.
    """

    headings: list[str]
    rows: list[GridRow]
    footers: list[GridRow] = field(default_factory=list)
    row_label: str = "line"
    decimal_mark: str | None = "."
    comma_separated: bool = False
    header_number: int = 0
    # False if it is taken for a table by its shape alone.
    has_known_headings: bool = True
    environment: dict[str, Any] = field(default_factory=dict)
    # The words or cells of what was left out around it, and may be results.
    unread: list[list[str]] = field(default_factory=list)

    def with_column(self, heading: str, cell: str) -> Self:
        """The table with one more column, which has the same cell in every row."""
        rows = [GridRow(row.number, [*row.cells, cell]) for row in self.rows]
        return replace(self, headings=[*self.headings, heading], rows=rows)

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def location(self, row: GridRow) -> str:
        """Where a row is in the file, such as `line 7`."""
        return f"{self.row_label} {row.number}"

    def cell_error(self, index: int, cell: str, cause: str) -> HoldpaceError:
        """An error that names the row and the column of a bad cell."""
        row = next(row for row in self.rows if row.cells[index] == cell)
        heading = one_line(self.headings[index], 60)
        return HoldpaceError(f"{self.location(row)}, column {heading!r}: {one_line(cell, 60)!r} {cause}")


def clean_cell(cell: str) -> str:
    """A cell's text on one line, with composed accents: macOS stores them apart from their letters."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", CONTROL_CHARACTER.sub(" ", cell))
    return cell.strip()


def is_filled(row: GridRow) -> bool:
    """Whether a row holds more than a drawn line."""
    return any(row.cells) and not (
        RULE.match(row.cells[0] or row.cells[1]) and RULE.fullmatch("".join(row.cells))
    )


def find_table(
    rows: Iterable[GridRow],
    options: ColumnOptions,
    row_label: str = "line",
    *,
    comma_separated: bool = False,
    is_header_first: bool = False,
    is_certain: bool = False,
) -> InputTable | None:
    """The table in these rows. None if no row near the top looks like a header, unless it `is_certain`."""
    filled = (row for row in rows if is_filled(row))
    top = list(islice(filled, ROWS_ABOVE_HEADER))
    evidence, header_index = find_header([row.cells for row in top], options)
    if not (any(evidence) or (is_certain and top)):
        return None
    header_index = 0 if is_header_first else header_index
    mark = _declared_decimal_mark(top[:header_index])
    headings = top[header_index].cells
    while not headings[-1]:
        headings.pop()
    if len(headings) > MOST_COLUMNS:
        raise HoldpaceError(f"{row_label} {top[header_index].number}: more than {MOST_COLUMNS} columns")
    body = list(_body(headings, chain(top[header_index + 1 :], filled), row_label))
    if body and not body[0].cells[0] and all(map(is_unit, filter(None, body[0].cells))):
        units = (unit.strip("()[]-") for unit in body.pop(0).cells)
        headings = [
            f"{heading} ({unit})" if unit and not heading.endswith((")", "]", f"_{unit}")) else heading
            for heading, unit in zip(headings, units, strict=True)
        ]
    end = len(body)
    while end and _is_remark(body[end - 1]):
        end -= 1
    return InputTable(
        headings,
        body[:end],
        body[end:],
        row_label,
        mark,
        comma_separated,
        top[header_index].number,
        any(evidence[:2]),
    )


def _declared_decimal_mark(rows: list[GridRow]) -> str | None:
    """The mark that a line `decimal=point` or `decimal=comma` gives."""
    for row in rows:
        if found := _DECIMAL_LINE.fullmatch(row.cells[0]):
            return DECIMAL_MARKS[found[1].lower()]
    return None


def _body(headings: list[str], rows: Iterable[GridRow], row_label: str) -> Iterator[GridRow]:
    """The rows below the header, each filled up to its width, without comments and repeated headers."""
    width = len(headings)
    is_export = are_export_headings(headings)
    for row in rows:
        cells = row.cells
        # An export's rows start with a run's id, which may be anything.
        is_comment = cells[0].startswith(("# ", "```")) and not (is_export and len(cells) >= width)
        if is_comment or cells[:width] == headings:
            continue
        if len(cells) != width:
            if any(cells[width:]):
                raise HoldpaceError(
                    f"{row_label} {row.number}: {len(cells)} cells under {width} headings; "
                    "put quotes around a cell that holds the separator"
                )
            cells[:] = [*cells[:width], *[""] * (width - len(cells))]
        yield row


def _is_remark(row: GridRow) -> bool:
    """Whether a row is only a sentence in one cell.

    A single word may be a benchmark that was not measured.
    """
    filled = [cell for cell in row.cells if cell]
    return len(filled) == 1 and " " in filled[0]
