"""Reading Markdown tables, alone or within a longer comment."""

import html
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from holdpace.errors import HoldpaceError
from holdpace.importers.source import Format, Source
from holdpace.importers.tables.grid import GridRow, InputTable, clean_cell, find_table
from holdpace.importers.tables.interruptions import continues, has_number
from holdpace.importers.tables.migraphx_bot import has_accuracy_checks
from holdpace.importers.tables.reader import read_tables
from holdpace.importers.tables.result_tables import (
    is_about_the_run,
    looks_measured,
    plain_columns,
    speed_columns,
)
from holdpace.importers.tables.unread_numbers import keep_unread
from holdpace.schema import Run

_RULE = re.compile(r":?-+:?")
_PIPE = re.compile(r"(?<!\\)\|")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_TAG = re.compile(r"</?(?:a|b|br|code|em|i|span|strong|sub|sup)(?:\s[^<>]*|/)?>", re.IGNORECASE)
_EMOJI = re.compile(r"(?<![\w:]):[a-z_]+:(?![\w:])|[\u2600-\u27bf\u2b00-\u2bff\ufe0f\U0001f300-\U0001faff]")
_EMPHASIS = re.compile(r"(\*{1,3}|`+)(.+)\1")
_ESCAPE = re.compile(r"\\([\\|_*`<>\[\]])")
_CROSS = re.compile(
    ":(x|red_circle|no_entry|no_entry_sign|boom):"
    "|[\u2716\u274c\u274e\u2717\u2718\u26d4\U0001f534\U0001f6ab\U0001f4a5]"
)
# As in nvidia-smi's box, whose rows start with a cell of several columns.
_PACKED_CELL = re.compile(r"\|[^|]*?[^\s|]\s\s++[^|]")
_LONGEST = 4000


def _plain(cell: str) -> str:
    """A cell's text without links, tags and emphasis. An emoji by itself is read as a status."""
    if len(cell) > _LONGEST:
        return cell.strip()
    text = " ".join(_EMOJI.sub("", _TAG.sub(" ", _LINK.sub(r"\1", cell))).split())
    while found := _EMPHASIS.fullmatch(text):
        text = found[2]
    text = clean_cell(html.unescape(_ESCAPE.sub(r"\1", text.replace("**", ""))))
    if text:
        # A cross beside a number may say that it is wrong, so that is no plain number.
        return f"{text} \u274c" if ("\u274c" in cell or ":x:" in cell) and has_number([text]) else text
    if _CROSS.search(cell):
        return "failed"
    if "\u26a0" in cell or ":warning:" in cell:
        return "warning"
    return "ok" if _EMOJI.search(cell) else ""


def markdown_cells(text: str) -> list[str]:
    """The plain text of each cell in a line of a table."""
    return [_plain(cell) for cell in _PIPE.split(text.lstrip("> ").removeprefix("|").removesuffix("|"))]


def _blocks(source: Source) -> list[list[GridRow]]:
    """Each table's heading and rows. The rule under the heading is what makes it a table.

    A program that prints each row as it is measured may log other lines between them.
    """
    blocks: list[list[GridRow]] = []
    table: list[GridRow] = []
    # A log's own lines may have a pipe too, but do not start with one.
    framed = {line.number for line in source.lines if line.text.startswith("|")}
    for has_pipes, lines in groupby(source.lines, lambda line: "|" in line.text):
        rows = [GridRow(line.number, markdown_cells(line.text)) for line in lines if has_pipes]
        is_interrupted, last_number = True, 0
        for at, row in enumerate(rows):
            # Within a table, a rule may set a group of rows apart.
            is_within = table and not is_interrupted and row.number == last_number + 1
            last_number = row.number
            if _is_rule(row):
                continue
            if any(map(_is_rule, rows[at + 1 : at + 2])) and not (is_within and continues(table, row.cells)):
                blocks.append(table := [row])
                is_interrupted = False
            elif table and (not is_interrupted or (row.number in framed and _resumes(table, row))):
                table.append(row)
                is_interrupted = False
            elif table and len(row.cells) == len(table[0].cells) and not has_number(row.cells):
                # These are the headings of some other table, such as a box.
                table = []
    return blocks


def _resumes(table: list[GridRow], row: GridRow) -> bool:
    return row.cells == table[0].cells or continues(table, row.cells)


def _is_rule(row: GridRow) -> bool:
    return all(map(_RULE.fullmatch, row.cells))


def _tables(source: Source, blocks: list[list[GridRow]]) -> list[InputTable | None]:
    return [find_table(rows, source.columns, is_header_first=True) for rows in blocks]


def _read(source: Source) -> Iterable[Run]:
    blocks = _blocks(source)
    tables = _tables(source, blocks)
    has_known = any(table.has_known_headings for table in tables if table)
    for at, rows in enumerate(blocks if any(tables) and not all(tables) else ()):
        # Headings such as `128` and `256` make no file a table, but beside one their times count.
        with suppress(HoldpaceError):
            other = find_table(rows, source.columns, is_header_first=True, is_certain=True)
            if other and (speed_columns(other) or (has_known and plain_columns(other))):
                tables[at] = tables[at] or other
    if (first := next((table for table in tables if table and table.rows), None)) is not None:
        keep_unread(
            first, list(_stray_rows(source, blocks)), "start it on a line of its own, with all its cells"
        )
    return read_tables(source, tables)


def _stray_rows(source: Source, blocks: list[list[GridRow]]) -> Iterator[GridRow]:
    """The rows and parts of rows below a table's headings that are not read, as a log ran into them."""
    starting = {rows[0].number: rows for rows in blocks}
    widths = {row.number: len(rows[0].cells) for rows in blocks for row in rows}
    table, is_in_box, previous = None, False, "|"
    for number, text in source.lines:
        table = starting.get(number, table)
        is_in_box = text.startswith(("+-", "+=")) or (is_in_box and text.startswith("|"))
        is_row_start, previous = text.startswith("|") and previous.endswith("|"), text
        if not table or "|" not in text or text[0] == "#" or (number in widths and is_row_start):
            continue
        cells = markdown_cells(text)
        if number in widths:
            is_stray = len(cells) < widths[number] and text[-1] == "|" and has_number(cells)
        elif is_in_box and _PACKED_CELL.match(text):
            is_stray = any(map(looks_measured, cells))
        else:
            is_stray = has_number(cells) and ("|" in (text[0], text[-1]) or continues(table, cells))
        if is_stray and not is_about_the_run(cells):
            yield GridRow(number, cells)


FORMAT = Format(
    "markdown",
    lambda source: (
        (b"|" in source.data and any(_tables(source, _blocks(source)))) or has_accuracy_checks(source)
    ),
    _read,
    has_columns=True,
)
