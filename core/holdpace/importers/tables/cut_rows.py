"""A file that stops within its table's last row, where `12.5` would be read as `1`.

Whole files lack their last newline too, and spreadsheets drop a number's last zeros. So a file is refused
only if neither explains its last row. Otherwise the number is marked, and the comparison allows for a cut.
"""

import re
from typing import NamedTuple

from holdpace.errors import HoldpaceError
from holdpace.importers.source import Source
from holdpace.importers.tables.columns import Columns
from holdpace.importers.tables.grid import GridRow, InputTable
from holdpace.importers.tables.interruptions import has_number
from holdpace.importers.tables.statuses import read_note

_PLAIN_NUMBER = re.compile(r"\d+(?:[.,](\d*))?")
# Fewer rows or decimals show no pattern, as in a table that was typed.
_LEAST_ROWS, _LEAST_DECIMALS = 3, 2
# A measurement does not end in so many zeros by chance.
_UNLIKELY_ZEROS = 4


class LastNumber(NamedTuple):
    """The cell that a file ends in, if it may have lost digits that count."""

    row: GridRow
    column: int
    step: float = 0
    """That of its last digit, if the numbers above it have more decimals."""


def check_last_row(source: Source, table: InputTable, columns: Columns) -> LastNumber | None:
    """Raise if the file stops within the table's last row, and return a number that it may stop within."""
    if source.is_zip or source.log.endswith("\n") or not table.rows:
        return None
    lines, last = source.log.split("\n"), table.rows[-1]
    if last.number != len(lines) or not has_number([last.cells[at] for at in columns.metrics]):
        return None
    above = [lines[number - 1] for number in (table.header_number, *(row.number for row in table.rows[:-1]))]
    separator = max(",;\t|", key=above[0].count)
    fewest = min(line.count(separator) for line in above)
    is_short = lines[-1].count(separator) < fewest and fewest >= len(table.headings) - 1
    end = max(at for at, cell in enumerate(last.cells) if cell)
    lacking = set(range(end + 1, len(last.cells)))
    checks = {at for at, each in columns.statuses.items() if each.read is not read_note}
    checks.add(columns.roles.get("status", -1))
    if is_short:
        is_cut = bool(lacking & checks)
    else:
        is_cut = separator != "|" and len(last.cells) - 1 in checks and _lacks_last_cell(table)
    if is_cut:
        raise _cut_error(table)
    if end not in columns.metrics or columns.metrics[end].gated is False:
        return None
    # People leave out the separator before a note that they do not write.
    lacks_more = is_short and not (lacking and lacking.isdisjoint(columns.metrics))
    return _check_number(table, end, lacks_more=lacks_more) if lines[-1].endswith(last.cells[end]) else None


def _lacks_last_cell(table: InputTable) -> bool:
    """Whether only the last row leaves the last column empty."""
    *others, last = table.column(len(table.headings) - 1)
    return not last and len(others) >= _LEAST_ROWS and all(others)


def _check_number(table: InputTable, index: int, *, lacks_more: bool) -> LastNumber | None:
    """The same for a column's last number. With `lacks_more`, its row has shown another sign of a cut."""
    *cells, cell = table.column(index)
    if not (last := _PLAIN_NUMBER.fullmatch(cell)):
        return None
    others = [found[1] or "" for each in cells if (found := _PLAIN_NUMBER.fullmatch(each))]
    decimals, fewest = len(last[1] or ""), min(map(len, others), default=0)
    if lacks_more and decimals < max(fewest, 1):
        raise _cut_error(table)
    # After two digits and the decimal mark, the lost ones hardly count.
    is_coarse = not decimals or (decimals < fewest and len(cell.lstrip("0.,")) <= 1)
    if not is_coarse or (cell == "0" and not any(others)):
        return None
    if len(others) >= _LEAST_ROWS and fewest >= _LEAST_DECIMALS:
        keeps_zeros = all(len(each) == fewest for each in others) and any(each[-1] == "0" for each in others)
        if keeps_zeros or last[1] == "" or fewest - decimals >= _UNLIKELY_ZEROS:
            raise _cut_error(table)
    is_finer_above = max(map(len, others), default=0) >= max(_LEAST_DECIMALS, decimals + 1)
    return LastNumber(table.rows[-1], index, 10.0**-decimals if is_finer_above else 0)


def _cut_error(table: InputTable) -> HoldpaceError:
    place = table.location(table.rows[-1])
    return HoldpaceError(f"{place}: the file stops within this row; if it is whole, end it with a newline")
