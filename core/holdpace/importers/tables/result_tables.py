"""Choosing which of a file's tables hold results. The others may list its versions or settings."""

import re
from collections.abc import Iterator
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
_PLAIN = re.compile(r"[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")
_OF_A_RUN = re.compile(
    r"(?:(?:\w+[ _])?(?:random|rng|run|job|build|pipeline|process|pr|master|server|gpu|device)[ _])?"
    r"(?:seed|pid|id|pr|pull request|port|number)\W*|job|passed|failed|skipped|hits|misses",
    re.IGNORECASE,
)
_OF_A_VERSION = re.compile(r"((nvidia|amd\w*|cuda|gpu|rocm) )?driver|.*\bversion", re.IGNORECASE)
_NOT_MEASURED = frozenset(["peak", "theoretical", "limit", "timeout", "price", "cost"])


def of_results(source: Source, tables: list[InputTable]) -> list[InputTable]:
    """Each table with times or rates, and the named ones, or else those with known headings, or else all."""
    # To ignore a column of one table is not to choose that table.
    choice = replace(source.columns, ignore_columns=())
    named = [table for table in tables if named_columns(choice, table.headings)]
    likely = {id(each) for each in named or [each for each in tables if each.has_known_headings] or tables}
    # A table that is left out hands on what was left out around it.
    kept, unread = [], [words for table in tables for words in table.unread]
    for table in tables:
        speeds = speed_columns(table) if tables[1:] else []
        chosen = chosen_columns(source.columns, table.headings)
        ignored = {at for at, column in chosen.items() if column == "ignored"}
        plain = plain_columns(table) if tables[1:] else []
        has_metrics = any(read_heading(each).role in ("metric_values", "value") for each in table.headings)
        may_be_speeds = speeds or ([] if has_metrics else plain)
        if may_be_speeds and ignored.issuperset(may_be_speeds) and chosen.keys() == ignored:
            warn(f"{table.row_label} {table.header_number}: left out a table, as its times are ignored")
        elif speeds or id(table) in likely:
            kept.append(table)
        else:
            warn(f"{table.row_label} {table.header_number}: left out a table; to read it, name its columns")
            unread += _unread_cells(table, set(plain) - ignored)
    if kept:
        kept[0].unread[:] = unread
    return kept


def _unread_cells(table: InputTable, columns: set[int]) -> Iterator[list[str]]:
    for at in sorted(columns):
        for row in table.rows:
            words = [cell for cell in row.cells if cell and not split_number(cell)]
            if not is_about_the_run([*words, row.cells[at]]):
                yield [next(iter(words), ""), table.headings[at], row.cells[at]]


def is_about_the_run(cells: list[str]) -> bool:
    """Whether cells are just a name and a number that any run may change, such as a seed or a job's id."""
    return len(cells) == 2 and cells[1].isdecimal() and bool(_OF_A_RUN.fullmatch(cells[0]))


def plain_columns(table: InputTable) -> list[int]:
    """The columns of bare numbers of which nothing says what they are, such as cycles or a setting."""
    return [
        index
        for index, heading in enumerate(map(read_heading, table.headings))
        if heading.role is None
        and not (words_of(heading.name) & _NOT_MEASURED or _OF_A_RUN.fullmatch(heading.name))
        and not (len(table.rows) == 1 and _OF_A_VERSION.fullmatch(table.headings[index]))
        if _is_most(list(filter(_is_plain, _bare_cells(table, index, heading.name))), _cells(table, index))
    ]


def speed_columns(table: InputTable) -> list[int]:
    """The columns that may hold times or rates, by their headings or by most of their cells."""
    found = []
    for index, heading in enumerate(map(read_heading, table.headings)):
        cells = _cells(table, index)
        if heading.role == "metric_values":
            likely = [] if is_aside(heading.name, base_unit(heading.unit or "")[0]) else cells
        elif heading.role in (None, "value") and not words_of(heading.name) & _NOT_MEASURED:
            bare = _bare_cells(table, index, heading.name) if cells[1:] else []
            likely = max(list(filter(_is_a_speed, cells)), list(filter(_FRACTION.fullmatch, bare)), key=len)
        else:
            continue
        if _is_most(likely, cells):
            found.append(index)
    return found


def _cells(table: InputTable, index: int) -> list[str]:
    return [cell for cell in table.column(index) if not status_in(cell)]


def _bare_cells(table: InputTable, index: int, heading: str) -> list[str]:
    """A column's cells, if numbers without a unit could be times or rates there."""
    return [] if is_aside(heading, "") or _lists_versions(table, heading) else _cells(table, index)


def _is_plain(cell: str) -> bool:
    """Whether a cell is a number with no unit, with or without its spread."""
    digits, unit = split_number(cell) or ("", None)
    return not unit and bool(_PLAIN.fullmatch(digits))


def _is_most(likely: list[str], cells: list[str]) -> bool:
    return 2 * sum(1 for cell in likely if split_number(cell)) > len(cells)


def _lists_versions(table: InputTable, heading: str) -> bool:
    """Whether a column's fractions are versions, by its heading, or by a name in a list of settings."""
    names = table.column(0) if len(table.headings) == 2 else []
    return "version" in words_of(heading) or any(map(_OF_A_VERSION.fullmatch, names))


def looks_measured(cell: str) -> bool:
    """Whether a cell is a time or a rate by its unit, or has a measurement's decimals."""
    return _is_a_speed(cell) or bool(_FRACTION.fullmatch(cell))


def _is_a_speed(cell: str) -> bool:
    unit = base_unit(known_unit((split_number(cell) or ("", ""))[1] or ""))[0]
    return bool(unit) and (is_time("", unit) or is_rate("", unit))
