"""Choosing which of a file's tables hold results. The others may list its versions or settings."""

import re
from dataclasses import replace

from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tables.chosen_columns import chosen_columns, named_columns
from holdpace.importers.tables.grid import InputTable
from holdpace.importers.tables.headings import known_unit, read_heading
from holdpace.importers.tables.number_cells import split_number
from holdpace.importers.tables.statuses import status_in
from holdpace.metric_kinds import is_aside, is_rate, is_time, words_of
from holdpace.units import base_unit

_FRACTION = re.compile(r"[0-9]+[.,][0-9]{2,}")
_OF_A_VERSION = re.compile(r"((nvidia|amd\w*|cuda|gpu|rocm) )?driver|.*\bversion", re.IGNORECASE)
_NOT_MEASURED = frozenset(["peak", "theoretical", "limit", "timeout", "price", "cost"])


def of_results(source: Source, tables: list[InputTable]) -> list[InputTable]:
    """Each table with times or rates, and the named ones, or else those with known headings, or else all."""
    # To ignore a column of one table is not to choose that table.
    choice = replace(source.columns, ignore_columns=())
    named = [table for table in tables if named_columns(choice, table.headings)]
    likely = {id(each) for each in named or [each for each in tables if each.has_known_headings] or tables}
    kept = []
    for table in tables:
        speeds = speed_columns(table) if tables[1:] else []
        chosen = chosen_columns(source.columns, table.headings)
        ignored = {at for at, column in chosen.items() if column == "ignored"}
        if speeds and ignored.issuperset(speeds) and chosen.keys() == ignored:
            warn(f"{table.row_label} {table.header_number}: left out a table, as its times are ignored")
        elif speeds or id(table) in likely:
            kept.append(table)
        else:
            warn(f"{table.row_label} {table.header_number}: left out a table; to read it, name its columns")
    return kept


def speed_columns(table: InputTable) -> list[int]:
    """The columns that may hold times or rates, by their headings or by most of their cells."""
    found = []
    for index, heading in enumerate(map(read_heading, table.headings)):
        cells = [cell for cell in table.column(index) if not status_in(cell)]
        if heading.role == "metric_values":
            likely = [] if is_aside(heading.name, base_unit(heading.unit or "")[0]) else cells
        elif heading.role in (None, "value") and not words_of(heading.name) & _NOT_MEASURED:
            is_other = is_aside(heading.name, "") or _lists_versions(table, heading.name)
            bare = cells if cells[1:] and not is_other else []
            likely = max(list(filter(_is_a_speed, cells)), list(filter(_FRACTION.fullmatch, bare)), key=len)
        else:
            continue
        if 2 * sum(1 for cell in likely if split_number(cell)) > len(cells):
            found.append(index)
    return found


def _lists_versions(table: InputTable, heading: str) -> bool:
    """Whether a column's fractions are versions, by its heading, or by a name in a list of settings."""
    names = table.column(0) if len(table.headings) == 2 else []
    return "version" in words_of(heading) or any(map(_OF_A_VERSION.fullmatch, names))


def _is_a_speed(cell: str) -> bool:
    unit = base_unit(known_unit((split_number(cell) or ("", ""))[1] or ""))[0]
    return bool(unit) and (is_time("", unit) or is_rate("", unit))
