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
from holdpace.importers.tables.number_cells import GROUPING, split_number
from holdpace.importers.tables.statuses import read_note
from holdpace.schema.results import CutLoss

_PLAIN_NUMBER = re.compile(r"\d+(?:[.,](\d*))?")
# Most programs write two digits of an exponent.
_OPEN_NUMBER = re.compile(rf"\d[\d.,{GROUPING}]*(?:[eE][-+]?0?)?")
_WHOLE_NUMBER = re.compile(rf"\d+(?:[,{GROUPING}]\d{{3}})*[.,]?")
_FRACTION = re.compile(r"0[.,]0*[1-9]")
_MANTISSA = re.compile(r"(?!0[.,]0)\d(?:[.,]\d*)?")
_WITH_EXPONENT = re.compile(r"\d[\d.,]*[eE][-+]?\d\d?")
_SHORT_EXPONENT = re.compile(r"\d[eE][-+]?\d$")
# JavaScript writes `e+0`, but nothing writes `e-0`.
_BARE_EXPONENT = re.compile(r"\d[\d.,]*[eE](?:-0)?")
_EXPONENT = re.compile(r"\d[eE][-+]?\d")
_EXPONENT_OR_UNIT = re.compile(r"\d\s*[^\W\d]")
# A comment, a fence, a sentence or a labelled figure.
_WHOLE_LINE = re.compile(r"\s*(?:#|`|$)|.*(?:[a-z][.!]\s*$|: )")
# Fewer rows or decimals show no pattern, as in a table that was typed.
_LEAST_ROWS, _LEAST_DECIMALS = 3, 2
# A measurement does not end in so many zeros by chance.
_UNLIKELY_ZEROS = 4


class LastNumber(NamedTuple):
    """The metric's cell that a file ends in."""

    row: GridRow
    column: int


def check_last_row(source: Source, table: InputTable, columns: Columns) -> LastNumber | None:
    """Raise if the file stops within the table's last row, and return a number that it may stop within."""
    if not _lacks_newline(source, table):
        return None
    lines, last = source.log.split("\n"), table.rows[-1]
    if last.number != len(lines) or not has_number([last.cells[at] for at in columns.metrics]):
        return None
    separator, is_short = _last_separators(lines, table)
    end = max(at for at, cell in enumerate(last.cells) if cell)
    lacking = set(range(end + 1, len(last.cells)))
    checks = {at for at, each in columns.statuses.items() if each.read is not read_note}
    checks.add(columns.roles.get("status", -1))
    gated = {at for at, each in columns.metrics.items() if each.gated is not False}
    if is_short:
        is_cut = bool(lacking & checks or (lacking & gated and len(table.rows) > _LEAST_ROWS))
    else:
        is_cut = separator != "|" and len(last.cells) - 1 in checks and _lacks_last_cell(table)
    ends_in_number = end in columns.metrics and lines[-1].rstrip(f"\0{GROUPING}").endswith(last.cells[end])
    if ends_in_number and end in gated:
        # People leave out the separator before a note that they do not write.
        lacks_more = is_short and not (lacking and lacking.isdisjoint(columns.metrics))
        is_cut = is_cut or _lacks_digits(table, end, lacks_more=lacks_more)
    if is_cut or (ends_in_number and _BARE_EXPONENT.fullmatch(last.cells[end])):
        raise HoldpaceError(
            f"{table.location(last)}: the file stops within this row; if it is whole, end it with a newline"
        )
    return LastNumber(last, end) if ends_in_number else None


def stops_early(source: Source, table: InputTable, columns: Columns) -> bool:
    """Whether the file's last line may be the start of a row, so that further rows may be lost."""
    if not _lacks_newline(source, table):
        return False
    lines, last = source.log.split("\n"), table.rows[-1]
    separator, is_short = _last_separators(lines, table)
    if last.number != len(lines):
        is_lined_up = separator not in lines[table.header_number - 1]
        return (
            last.number + 1 == len(lines) and (is_short or is_lined_up) and not _WHOLE_LINE.match(lines[-1])
        )
    end = max((at for at, cell in enumerate(last.cells) if cell), default=0)
    lacks_bar = lines[table.header_number - 1].rstrip().endswith("|") and not lines[-1].rstrip().endswith("|")
    column = _numbers(table.column(end))
    has_lost_end = _has_lost_zeros(column) or (end in columns.metrics and _has_lost_suffix(column))
    return lacks_bar or any(at > end for at in columns.metrics) or has_lost_end


def _lacks_newline(source: Source, table: InputTable) -> bool:
    return bool(table.rows) and not (source.is_zip or source.log.endswith("\n"))


def _numbers(column: list[str]) -> list[str]:
    """A column without the words and empty cells above its last."""
    return [*filter(split_number, column[:-1]), column[-1]]


def _last_separators(lines: list[str], table: InputTable) -> tuple[str, bool]:
    """The table's separator, and whether the file's last line has fewer of them than any other row."""
    numbers = (table.header_number, *(row.number for row in table.rows if row.number < len(lines)))
    above = [lines[number - 1] for number in numbers]
    separator = max(",;\t|", key=above[0].count)
    fewest = min(line.count(separator) for line in above)
    return separator, lines[-1].count(separator) < fewest and fewest >= len(table.headings) - 1


def _has_lost_zeros(column: list[str]) -> bool:
    """Whether the last number has fewer decimals than a column that keeps its zeros, or a bare point."""
    last, others = _PLAIN_NUMBER.fullmatch(column[-1]), _decimals(column[:-1])
    return bool(last and (last[1] == "" or (_keeps_zeros(others) and len(last[1] or "") < len(others[0]))))


def _has_lost_suffix(column: list[str]) -> bool:
    """Whether the last number alone lacks an exponent or a unit."""
    *others, cell = column
    if any(map(_EXPONENT.search, others)) and not _may_lack_exponent(column):
        return False
    return bool(others and _OPEN_NUMBER.fullmatch(cell) and all(map(_EXPONENT_OR_UNIT.search, others)))


def _may_lack_exponent(column: list[str]) -> bool:
    """Whether the column has exponents, and one could follow its last number. Fortran writes `0.8E+01`."""
    with_exponent = [each for each in column if _EXPONENT.search(each)]
    if not column[-1].startswith("0"):
        return bool(with_exponent)
    return any(_FRACTION.match(each) for each in with_exponent)


def _decimals(cells: list[str]) -> list[str]:
    return [found[1] or "" for each in cells if (found := _PLAIN_NUMBER.fullmatch(each))]


def _keeps_zeros(decimals: list[str]) -> bool:
    return len(set(map(len, decimals))) == 1 and any(each.endswith("0") for each in decimals)


def _lacks_last_cell(table: InputTable) -> bool:
    """Whether only the last row leaves the last column empty."""
    *others, last = table.column(len(table.headings) - 1)
    return not last and len(others) >= _LEAST_ROWS and all(others)


def _lacks_digits(table: InputTable, index: int, *, lacks_more: bool) -> bool:
    """Whether a column's last number was cut. With `lacks_more`, its row has shown another sign of that."""
    *cells, cell = table.column(index)
    if not (last := _PLAIN_NUMBER.fullmatch(cell)):
        return False
    others = _decimals(cells)
    decimals, fewest = len(last[1] or ""), min(map(len, others), default=0)
    if lacks_more:
        return decimals < max(fewest, 1)
    is_coarse = not decimals or (decimals < fewest and _has_one_digit(cell))
    if not is_coarse or len(others) < _LEAST_ROWS or fewest < _LEAST_DECIMALS:
        return False
    return _has_lost_zeros(table.column(index)) or fewest - decimals >= _UNLIKELY_ZEROS


def possible_losses(cells: list[str], mark: str | None) -> tuple[CutLoss, ...] | None:
    """What could have followed a column's last number. It is None if nothing could, not even a unit."""
    column = _numbers(cells)
    *others, cell = column
    has_units = any(parts and parts[1] for parts in map(split_number, others))
    if _EXPONENT.search(cell):
        if _OPEN_NUMBER.fullmatch(cell) and not any(map(_SHORT_EXPONENT.search, others)):
            return ("digits",)
        return () if (has_units or not others) and _WITH_EXPONENT.fullmatch(cell) else None
    if not _OPEN_NUMBER.fullmatch(cell):
        return None
    is_whole = _WHOLE_NUMBER.fullmatch(cell) or (mark == "," and "," not in cell)
    losses: tuple[CutLoss, ...] = ("decimals", "digits") if is_whole else ("decimals",)
    # A single row does not show how its numbers are written.
    is_unclear = not others and (is_whole or _MANTISSA.fullmatch(cell))
    may_lack_suffix = is_unclear or has_units or _may_lack_exponent(column)
    return (*losses, "suffix") if may_lack_suffix else losses


def _has_one_digit(number: str) -> bool:
    """After two digits and the decimal mark, the lost ones hardly count."""
    return len(number.lstrip("0.,")) <= 1
