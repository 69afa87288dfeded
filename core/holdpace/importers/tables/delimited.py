"""Reading CSV and TSV, with any common separator."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from holdpace.errors import HoldpaceError
from holdpace.export_table import DETAILS
from holdpace.importers.source import Format, Source
from holdpace.importers.tables.exports import reads_as_export
from holdpace.importers.tables.grid import (
    ROWS_ABOVE_HEADER,
    GridRow,
    InputTable,
    clean_cell,
    find_table,
    is_filled,
)
from holdpace.importers.tables.header_row import Evidence, fills_the_file, find_header
from holdpace.importers.tables.reader import read_tables
from holdpace.schema import Run
from holdpace.text import strip_colours

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'\s*"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
_JSON = re.compile(r'\s*(\{|\[\s*[\[{"])')
_SNIFFED_LENGTH = 1 << 16


def _rows(text: str, separator: str) -> Iterator[GridRow]:
    lines = io.StringIO(strip_colours(text))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            # A quote that never closes swallows the rest of the file.
            if reader.line_num > line and text.count('"') % 2 and lines.tell() == len(text):
                raise csv.Error("a quote does not close")
            yield GridRow(line, [_without_text_prefix(clean_cell(cell)) for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise HoldpaceError(f"line {line}: not valid CSV: {error}") from None


def _without_text_prefix(cell: str) -> str:
    """The cell without the `'` that keeps a spreadsheet from taking text for a formula or a number."""
    return cell[1:] if cell.startswith("'") and cell.count("'") % 2 else cell


def _first_rows(text: str, separator: str, most: int) -> list[list[str]]:
    rows = []
    with suppress(HoldpaceError):
        for row in islice(filter(is_filled, _rows(text[:_SNIFFED_LENGTH], separator)), most):
            rows.append(row.cells)
    return rows


def _separator(source: Source) -> str | None:
    """The separator that a `sep=` line declares, or else the one that gives the most known headings."""
    text = source.text
    if declared := _SEPARATOR_LINE.match(text):
        return declared[1] if declared[1] in _SEPARATORS else None

    def score(separator: str) -> Evidence:
        return find_header(_first_rows(text, separator, ROWS_ABOVE_HEADER), source.columns)[0]

    best = max(_SEPARATORS, key=score)
    return best if any(score(best)) else None


def holds_export(source: Source) -> bool:
    """Whether the file is a project's export, whose messages may quote any tool's output."""
    if DETAILS not in source.text[:_SNIFFED_LENGTH]:
        return False
    rows = _first_rows(source.text, _separator(source) or ",", ROWS_ABOVE_HEADER)
    return any(reads_as_export(source, cells) for cells in rows)


def _recognise(source: Source) -> bool:
    text = source.text
    # Among enough binary data, some line will look like a header.
    is_binary = "\0" in text[:_SNIFFED_LENGTH] and "\ufffd" in text[:_SNIFFED_LENGTH]
    if is_binary or _JSON.match(text) or (separator := _separator(source)) is None:
        return False
    rows = _first_rows(text, separator, 2 * ROWS_ABOVE_HEADER)
    evidence, header = find_header(rows[:ROWS_ABOVE_HEADER], source.columns)
    # Prose and code have commas too, and are not to be blamed for breaking a table's rules.
    return bool(evidence.named_by_user) or fills_the_file(rows, header) or _can_be_read(source)


def _can_be_read(source: Source) -> bool:
    with suppress(HoldpaceError):
        return any(read(source))
    return False


def table_in(source: Source) -> InputTable | None:
    """The one table that a delimited file holds."""
    separator = _separator(source) or ","
    return find_table(_rows(source.text, separator), source.columns, comma_separated=separator == ",")


def read(source: Source) -> Iterable[Run]:
    return read_tables(source, [table_in(source)])


FORMATS = [Format(name, _recognise, read, has_columns=True) for name in ("csv", "tsv")]
