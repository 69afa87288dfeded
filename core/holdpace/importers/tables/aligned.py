"""Reading tables that were printed for the eye: columns lined up with spaces, or drawn in a box."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from holdpace.errors import HoldpaceError
from holdpace.importers.source import Format, Source
from holdpace.importers.tables.grid import MOST_COLUMNS, RULE, GridRow, InputTable, clean_cell, find_table
from holdpace.importers.tables.interruptions import continues, has_number
from holdpace.importers.tables.log_wording import log_wordings
from holdpace.importers.tables.reader import read_tables
from holdpace.importers.tables.tight_rows import GAP, Line, with_tight_rows
from holdpace.importers.tables.unread_numbers import keep_unread, row_like_lines
from holdpace.schema import Run

_BAR = re.compile("[|\u2502\u2503\u2551]")
# A log has lined-up text of all kinds, so a table must be most of the file, unless its columns are named.
_LEAST_SHARE = 0.6
_LONGEST_LINE = 100 * MOST_COLUMNS
_ADVICE = "put two spaces before each value"


def _cells(text: str) -> list[str]:
    is_boxed = text[1:] and _BAR.match(text) and _BAR.match(text[-1])
    return list(map(clean_cell, _BAR.split(text)[1:-1] if is_boxed else GAP.split(text)))


def _blocks(rows: list[GridRow]) -> list[list[GridRow]]:
    """Each stretch of rows that have the same number of cells. A data frame's row numbers are dropped.

    A program that prints each row as it is measured may log other lines between them.
    """
    blocks: list[list[GridRow]] = []
    last_of_width: dict[int, list[GridRow]] = {}
    before = None
    for width, alike in groupby(rows, lambda row: len(row.cells)):
        block = list(alike)
        if before and len(before.cells) == width - 1 and all(row.cells[0].isdigit() for row in block):
            block = [before, *(GridRow(number, cells[1:]) for number, cells in block)]
        before, above = block[-1], last_of_width.get(width)
        if above and continues(above, block[0].cells):
            above += block
        elif width > 1 and (block[1:] or not (has_number(before.cells) or before.cells[0].endswith(":"))):
            # Many programs print their header as a comment.
            block[0].cells[0] = block[0].cells[0].removeprefix("#").strip()
            blocks.append(block)
            last_of_width[width] = block
    return [block for block in blocks if block[1:]]


def _rows(source: Source) -> list[GridRow]:
    texts = ((number, text[:_LONGEST_LINE]) for number, text in source.lines if not RULE.fullmatch(text))
    return list(with_tight_rows([Line(GridRow(number, _cells(text)), text) for number, text in texts]))


def _tables(source: Source) -> list[InputTable]:
    rows = _rows(source)
    found = (find_table(block, source.columns, is_header_first=True) for block in _blocks(rows))
    tables = [table for table in found if table and table.rows]
    for table in tables:
        _add_footers(table, rows)
    # A single row is taken for a table only if the file holds nothing else.
    is_most = sum(len(table.rows) + 1 for table in tables) >= len(rows) * (
        _LEAST_SHARE if any(table.rows[1:] for table in tables) else 1
    )
    return tables if is_most or source.columns else []


def _add_footers(table: InputTable, rows: list[GridRow]) -> None:
    """Keep as footers the lines that touch a table's end and do not fit it, so that they are warned of."""
    number = table.rows[-1].number + 1
    for row in rows:
        if row.number == number and len(row.cells) > 1:
            table.footers.append(row)
            number += 1


def _read(source: Source) -> Iterable[Run]:
    found = _tables(source)
    # Split again, since finding the tables took the `#` off comments that might have been headers.
    _refuse_misfits(found, _rows(source))
    tables = list(filter(_is_likely, found)) or found
    dropped = [table for table in found if not _is_likely(table)] if len(tables) < len(found) else []
    if doubtful := _doubtful_lines(source, tables, dropped):
        keep_unread(tables[0], doubtful, _ADVICE)
    runs = list(read_tables(source, tables))
    if doubtful and runs[1:]:
        raise HoldpaceError(
            f"line {doubtful[0].number}: if it is a row, {_ADVICE}, and if not, start it with #"
        )
    yield from runs


def _is_likely(table: InputTable) -> bool:
    """Any two lines of a log may look like unknown headings over one row."""
    return table.has_known_headings or bool(table.rows[1:])


def _lines_of(tables: list[InputTable]) -> set[int]:
    return {at for table in tables for at in (table.header_number, *(row.number for row in table.rows))}


def _refuse_misfits(tables: list[InputTable], rows: list[GridRow]) -> None:
    read = _lines_of(tables)
    for number, cells in rows:
        is_left_out = number not in read and cells[1:] and has_number(cells[-1:]) and cells[0][0:1] != "#"
        is_left_out = is_left_out and not cells[0].endswith(":")
        if is_left_out and any(table.header_number < number < table.rows[-1].number for table in tables):
            raise HoldpaceError(
                f"line {number}: this row does not fit the table's columns; write - in an empty cell"
            )


def _doubtful_lines(source: Source, tables: list[InputTable], dropped: list[InputTable]) -> list[GridRow]:
    """The unread lines that could be the tables' rows, and the rows of the `dropped` ones."""
    read, headers = _lines_of([*tables, *dropped]), sorted(table.header_number for table in tables)
    below: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for number, text in source.lines:
        if number not in read and (at := bisect(headers, number)):
            below[headers[at - 1]].append((number, text[:_LONGEST_LINE]))
    unread = [each for table in tables for each in row_like_lines(table, below[table.header_number])]
    rows = (row for table in dropped for row in table.rows if has_number(row.cells))
    unread += [row for row in rows if not any(each.search(" ".join(row.cells)) for each in log_wordings([]))]
    return sorted(unread)


FORMAT = Format("text", lambda source: not source.is_json and bool(_tables(source)), _read, has_columns=True)
