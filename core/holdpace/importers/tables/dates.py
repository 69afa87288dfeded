"""Reading dates as people and spreadsheets write them. A column has one order of day and month."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser

from holdpace.importers.tables.grid import InputTable

_NUMERIC = re.compile(r"([0-9]{1,2})([./-]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})(?![0-9])")
_SPREADSHEET_DAY = re.compile(r"[2-7][0-9]{4}([.,][0-9]+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_EPOCH = re.compile(r"([0-9]{9,10}(?:\.[0-9]+)?)|([0-9]{12,13})")
# A part of the date that the cell lacks comes out differently from these two.
_DEFAULTS = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC)
_LONGEST = 100
_FIX = "write dates as 2026-01-05 or 2026-01-05T10:00:00Z"


def read_dates(table: InputTable, index: int) -> dict[str, datetime]:
    """The time of each distinct cell in a column. One with no time zone is in UTC."""
    cells = [cell for cell in dict.fromkeys(table.column(index)) if cell]
    day_first = _day_comes_first(table, index, cells)
    moments = {}
    for cell in cells:
        try:
            moment = _moment(cell, day_first)
            moments[cell] = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, ArithmeticError, parser.UnknownTimezoneWarning):
            raise table.cell_error(index, cell, f"is not a whole date in a known time zone; {_FIX}") from None
    return moments


def _day_comes_first(table: InputTable, index: int, cells: list[str]) -> bool:
    dates = [found for cell in cells if (found := _NUMERIC.match(cell))]
    day_first = next((found for found in dates if int(found[1]) > 12 or found[2] == "."), None)
    month_first = next((found for found in dates if int(found[3]) > 12), None)
    if day_first and month_first:
        raise table.cell_error(
            index, month_first.string, f"has the month first, unlike {day_first[0]!r}; {_FIX}"
        )
    if not day_first and not month_first:
        for found in dates:
            if int(found[1]) != int(found[3]):
                cause = f"may have the day or the month first, and no other date settles it; {_FIX}"
                raise table.cell_error(index, found.string, cause)
    return day_first is not None


def _moment(cell: str, day_first: bool) -> datetime:
    if len(cell) > _LONGEST:
        raise ValueError(cell)
    if found := _EPOCH.fullmatch(cell):
        return datetime.fromtimestamp(float(cell) / (1 if found[1] else 1000), UTC)
    if _SPREADSHEET_DAY.fullmatch(cell):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
    if found := _NUMERIC.match(cell):
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        century = "" if len(found[4]) == 4 else "20"
        cell = f"{century}{found[4]}-{month:0>2}-{day:0>2}{cell[found.end() :]}"
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    with warnings.catch_warnings(action="error"):
        # To dateutil, GMT+2 is two hours behind.
        spelled = re.sub("(?:GMT|UTC)(?=[-+])", "", cell)
        one, other = (parser.parse(spelled, default=default) for default in _DEFAULTS)
    if one != other:
        raise ValueError(cell)
    return one
