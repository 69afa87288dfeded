"""A table within rows of cells: its headings and its body, without titles, comments and footers."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from holdpace.errors import HoldpaceError
from holdpace.importers.tables.headings import is_unit, known_headings
from holdpace.text import CONTROL_CHARACTER, one_line

ROWS_ABOVE_HEADER = 50
# Well above what the limits on params and metrics allow. Short rows are filled up to the headings.
_MOST_COLUMNS = 256
_DECIMAL_LINE = re.compile(r"decimal=(point|comma)", re.IGNORECASE)


class Typed(str):
    """A workbook's number, in Python's spelling, which no locale makes ambiguous."""


class GridRow(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Each row has a cell for each heading. `unit` is what a place in the file is called."""

    headings: list[str]
    rows: list[GridRow]
    footers: list[GridRow]
    unit: str
    decimal_mark: str | None
    comma_separated: bool

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def place(self, row: GridRow) -> str:
        return f"{self.unit} {row.number}"

    def fault(self, index: int, cell: str, cause: str) -> HoldpaceError:
        row = next(row for row in self.rows if row.cells[index] == cell)
        heading = one_line(self.headings[index], 60)
        return HoldpaceError(f"{self.place(row)}, column {heading!r}: {one_line(cell, 60)!r} {cause}")


def tidy(cell: str) -> str:
    """On one line, and with accents in one spelling: macOS stores them apart from their letters."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", CONTROL_CHARACTER.sub(" ", cell))
    return cell.strip()


def find_header(rows: list[GridRow]) -> tuple[int, int]:
    """How many known headings the likeliest header has, and its index."""
    scores = [known_headings(row.cells) for row in rows]
    best = max(scores, default=0)
    return best, scores.index(best) if best else 0


def find_table(rows: Iterable[GridRow], unit: str = "line", *, comma_separated: bool = False) -> Table | None:
    filled = (row for row in rows if any(row.cells))
    top = list(islice(filled, ROWS_ABOVE_HEADER))
    score, at = find_header(top)
    if not score:
        return None
    said = (_DECIMAL_LINE.fullmatch(row.cells[0]) for row in top[:at])
    mark = next(({"point": ".", "comma": ","}[found[1].lower()] for found in said if found), None)
    headings = top[at].cells
    while not headings[-1]:
        headings.pop()
    if len(headings) > _MOST_COLUMNS:
        raise HoldpaceError(f"{unit} {top[at].number}: more than {_MOST_COLUMNS} columns")
    body = list(_body(headings, chain(top[at + 1 :], filled), unit))
    if body and not body[0].cells[0] and all(map(is_unit, filter(None, body[0].cells))):
        units = (unit.strip("()[]-") for unit in body.pop(0).cells)
        headings = [
            f"{heading} ({unit})" if unit and not heading.endswith((")", "]")) else heading
            for heading, unit in zip(headings, units, strict=True)
        ]
    end = len(body)
    while end and _is_remark(body[end - 1]):
        end -= 1
    return Table(headings, body[:end], body[end:], unit, mark, comma_separated)


def _body(headings: list[str], rows: Iterable[GridRow], unit: str) -> Iterator[GridRow]:
    width = len(headings)
    for row in rows:
        cells = row.cells
        if cells[0].startswith(("# ", "```")) or cells[:width] == headings:
            continue
        if len(cells) != width:
            if any(cells[width:]):
                raise HoldpaceError(
                    f"{unit} {row.number}: {len(cells)} cells under {width} headings; "
                    "put quotes round a cell that holds the separator"
                )
            cells[:] = [*cells[:width], *[""] * (width - len(cells))]
        yield row


def _is_remark(row: GridRow) -> bool:
    """Words in one cell. A single word there may be a benchmark that was not measured."""
    filled = [cell for cell in row.cells if cell]
    return len(filled) == 1 and " " in filled[0]
