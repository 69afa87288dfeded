"""Reading Excel workbooks. Every visible sheet that holds a table is read."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from holdpace.errors import HoldpaceError
from holdpace.importers.source import Format, Source
from holdpace.importers.tables.grid import GridRow, InputTable, WorkbookNumber, clean_cell, find_table
from holdpace.importers.tables.reader import read_tables
from holdpace.schema import Run
from holdpace.text import one_line

_LITERALS = re.compile(r'"[^"]*"|\\.')
_MOST_ROWS = 1 << 20
# About what a filled cell takes in the file. An empty one takes nothing there, and so is counted apart.
_BYTES_PER_CELL = 32


def _read(source: Source) -> Iterable[Run]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tables = _tables(source)
    except HoldpaceError:
        raise
    # A damaged workbook raises whatever its zip, XML or style reader happens to.
    except Exception as error:
        raise HoldpaceError(f"not a readable xlsx workbook: {one_line(str(error), 100)}") from None
    return read_tables(source, tables)


def _tables(source: Source) -> list[InputTable | None]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        # zipfile unpacks no more of a member than its stated size.
        size = sum(member.file_size for member in archive.infolist())
    source.limits.require("max_file_bytes", size, "too large once unpacked", "bytes in a file")
    values, formulas = (
        load_workbook(io.BytesIO(source.data), read_only=True, data_only=cached, keep_links=False)
        for cached in (True, False)
    )
    tables = []
    for sheet in values.worksheets:
        if sheet.sheet_state == "visible":
            row_label = f"sheet {one_line(sheet.title, 40)!r}, row"
            rows = _rows(source, sheet, formulas[sheet.title], row_label)
            tables.append(find_table(rows, source.columns, row_label))
    return tables


def _rows(source: Source, sheet: Any, formulas: Any, row_label: str) -> Iterator[GridRow]:
    """The rows of a sheet. `formulas` is the same sheet with its formulas, to find any that has no value."""
    from openpyxl.cell.read_only import EMPTY_CELL

    # Some programs state a wrong size, which would cut the table short.
    sheet.reset_dimensions()
    valueless: set[tuple[int, int]] = set()
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells += len(row)
        source.limits.require("max_file_bytes", cells * _BYTES_PER_CELL, "too many cells", "bytes in a file")
        if number > _MOST_ROWS:
            raise HoldpaceError(f"{row_label} {number}: more rows than a sheet can have")
        valueless.update(
            (number, cell.column)
            for cell in row
            if cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n"
        )
        yield GridRow(number, [_text(cell) for cell in row])
    if valueless:
        formulas.reset_dimensions()
        for cell in (cell for row in formulas.iter_rows() for cell in row):
            if cell.data_type == "f" and (cell.row, cell.column) in valueless:
                raise HoldpaceError(
                    f"{row_label} {cell.row}: the formula in {cell.coordinate} was never calculated; "
                    "open the workbook in a spreadsheet program and save it"
                )


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if "%" in _LITERALS.sub("", cell.number_format or ""):
            return WorkbookNumber(f"{value * 100:.15g}%")
        return WorkbookNumber(repr(value).removesuffix(".0"))
    if isinstance(value, date):
        return value.isoformat()
    return "" if value is None else clean_cell(str(value))


FORMAT = Format("xlsx", lambda source: source.is_zip, _read, has_columns=True)
