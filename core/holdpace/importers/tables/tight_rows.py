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
from holdpace.importers.tables.log_wording import log_wordings
from holdpace.importers.tables.number_cells import split_number
from holdpace.importers.tables.statuses import status_in
from holdpace.units import base_unit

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
    widths, last_row = set[int](), 0
    for line in lines:
        number, cells = line.row
        # Its table's header, at least, comes before it.
        wider = with_values[len(cells) + 1] if len(cells) + 1 in widths else []
        at = bisect(wider, number, key=lambda each: each.row.number)
        examples = wider[max(at - 1, 0) : at + 1]
        is_near = at < len(wider) or last_row == number - 1
        parted = _parted(line, examples, is_near) if examples else None
        last_row = number if parted or has_number(cells[1:]) or status_in(cells[-1]) else last_row
        yield GridRow(number, parted or cells)
        widths.add(len(cells))


def _parted(line: Line, examples: Sequence[Line], is_near: bool) -> list[str] | None:
    first, *rest = line.row.cells
    words = line.text.split()
    if rest and any(continues([each.row] * 2, words) for each in examples):
        return words
    # The value may have a unit.
    name, *value = first.rsplit(" ", 2 if split_number(" ".join(first.split()[-2:])) else 1)
    if len(value) > 1 and not value[1][:1].isalpha():
        name, value = f"{name} {value[0]}", value[1:]
    cells = [name, " ".join(value), *rest]
    return cells if value and any(_is_like(each, line, cells, is_near) for each in examples) else None


def _is_like(example: Line, line: Line, cells: list[str], is_near: bool) -> bool:
    """Whether cells could be a row beside another. `is_near`: they are within a table, or touch its end."""
    name, value, *rest = cells
    other_name, other_value, *_ = example.row.cells
    gap = GAP.search(example.text)
    fills_column = gap and (len(name) + 1 >= gap.end() or len(line.text) >= len(example.text))
    if not fills_column or name.endswith(_LABEL_ENDINGS) != other_name.endswith(_LABEL_ENDINGS):
        return False
    # A log's sentence starts with a capital.
    if " " in name and not (is_near and (other_name[:1].isupper() or not name[:1].isupper())):
        return False
    if " " in name and any(each.search(line.text) for each in log_wordings([example.text], or_doubtful=True)):
        return False
    if not continues([example.row] * 2, [name.rstrip(":"), *cells[1:]]):
        return False
    own, other = split_number(value), split_number(other_value)
    if not (own and other):
        return " " not in name and (bool(rest) or status_in(value) not in (None, "ok"))
    is_written_alike = own[0].isdigit() == other[0].isdigit() or (is_near and " " not in name)
    return is_written_alike and base_unit(own[1] or "")[0] == base_unit(other[1] or "")[0]
