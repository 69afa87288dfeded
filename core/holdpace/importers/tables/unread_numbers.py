"""The numbers in lines and tables that were left out, and may be results all the same.

To read them would be a guess. So they are kept by the words beside them, and a pass needs them unchanged.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from holdpace.importers.notices import warn
from holdpace.importers.tables.grid import GridRow, InputTable, clean_cell
from holdpace.importers.tables.headings import known_unit
from holdpace.importers.tables.interruptions import has_number
from holdpace.importers.tables.log_wording import log_wordings
from holdpace.importers.tables.number_cells import split_number
from holdpace.importers.tables.numbers import number
from holdpace.importers.tables.statuses import status_in
from holdpace.text import first_few, one_line
from holdpace.units import base_unit

_LONGEST_NAME = 200


def keep_unread(table: InputTable, rows: Sequence[GridRow], advice: str) -> None:
    """Warn of lines that were left out, and keep them with a table. `advice` says how to have one read."""
    if rows:
        table.unread.extend(row.cells for row in rows)
        warn(f"line {first_few([str(row.number) for row in rows], 5)}: left out; if it is a row, {advice}")


def row_like_lines(table: InputTable, lines: Iterable[tuple[int, str]]) -> Iterator[GridRow]:
    """Those of the unread lines below a table's header that could be its rows, each as its words."""
    wordings = log_wordings(" ".join(row.cells) for row in table.rows)
    measured = (row.cells for row in table.rows if has_number(row.cells[1:]))
    ends_in_text = not all(has_number(_without_statuses(cells)[-1:]) for cells in measured)
    units = {_last_unit(cell.split()) for row in table.rows for cell in row.cells[1:] if cell} - {None}
    for at, text in lines:
        words = clean_cell(text).split()
        unit = _last_unit(_without_statuses(words))
        ends_like_a_row = has_number(words[1:]) and (ends_in_text or unit in units)
        if ends_like_a_row and not any(each.search(" ".join(words)) for each in wordings):
            yield GridRow(at, words)


def _without_statuses(words: Sequence[str]) -> Sequence[str]:
    """Words or cells without the likes of `ok` and `n/a` at their end."""
    return words[: len(words) - len(list(takewhile(status_in, reversed(words))))]


def _last_unit(words: Sequence[str]) -> str | None:
    """The base unit of the number that words end in. None if they end in none."""
    found = split_number(" ".join(words[-2:])) or split_number("".join(words[-1:]))
    return base_unit(known_unit(found[1] or ""))[0] if found else None


def numbers_by_name(rows: Iterable[Sequence[str]]) -> dict[str, float]:
    """The numbers among each row's words or cells, under the row's other words. Repeats are counted."""
    numbers, seen = {}, Counter[str]()
    for words in rows:
        parts = [split_number(word) for word in words]
        text = " ".join(found[1] or "" if found else word for word, found in zip(words, parts, strict=True))
        name = one_line(" ".join(text.split()), _LONGEST_NAME) or "row"
        for digits, _ in filter(None, parts):
            seen[name] += 1
            value = number(digits, ".") or number(digits, ",") or 0.0
            numbers[name if seen[name] == 1 else f"{name} ({seen[name]})"] = value
    return numbers
