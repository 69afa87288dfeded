"""Rows of lined-up text in which a long name leaves only one space before its value.

A line of a log, such as `Iterations 5`, looks much the same. So such a row must be like those around it.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from holdpace.importers.tables.grid import GridRow
from holdpace.importers.tables.interruptions import continues, has_number
from holdpace.importers.tables.number_cells import split_number
from holdpace.importers.tables.statuses import status_in

GAP = re.compile(r"\s{2,}")
_LABEL_ENDINGS = (":", "=")


class Line(NamedTuple):
    """A line's text, and its cells as its wide gaps part them."""

    row: GridRow
    text: str


def with_tight_rows(lines: Sequence[Line]) -> Iterator[GridRow]:
    """Each line's row, with one more cell where a gap was too narrow to show."""
    with_values: dict[int, list[Line]] = defaultdict(list)
    for line in lines:
        if has_number(line.row.cells[1:]):
            with_values[len(line.row.cells)].append(line)
    widths: set[int] = set()
    for line in lines:
        number, cells = line.row
        # Its table's header, at least, comes before it.
        wider = with_values[len(cells) + 1] if len(cells) + 1 in widths else []
        at = bisect(wider, number, key=lambda each: each.row.number)
        parted = _parted(line, wider[max(at - 1, 0) : at + 1]) if wider else None
        yield GridRow(number, parted or cells)
        widths.add(len(cells))


def _parted(line: Line, examples: Sequence[Line]) -> list[str] | None:
    first, *rest = line.row.cells
    words = line.text.split()
    if rest and any(continues([each.row] * 2, words) for each in examples):
        return words
    # The value may have a unit.
    name, *value = first.rsplit(" ", 2 if split_number(" ".join(first.split()[-2:])) else 1)
    if len(value) > 1 and not value[1][:1].isalpha():
        name, value = f"{name} {value[0]}", value[1:]
    cells = [name, " ".join(value), *rest]
    is_inside = len(examples) > 1 and " " not in name
    return cells if value and any(_is_like(each, line, cells, is_inside) for each in examples) else None


def _is_like(example: Line, line: Line, cells: list[str], is_inside: bool) -> bool:
    """Whether cells could be a row beside another. At a table's ends, the numbers must be written alike."""
    name, value, *_ = cells
    gap = GAP.search(example.text)
    fills_column = gap and (len(name) + 1 >= gap.end() or len(line.text) >= len(example.text))
    if not fills_column or name.endswith(_LABEL_ENDINGS) != example.row.cells[0].endswith(_LABEL_ENDINGS):
        return False
    if not continues([example.row] * 2, [name.rstrip(":"), *cells[1:]]):
        return False
    if not (own := split_number(value)):
        return " " not in name and status_in(value) not in (None, "ok")
    other = split_number(example.row.cells[1]) or own
    return bool(own[1]) == bool(other[1]) and (is_inside or own[0].isdigit() == other[0].isdigit())
