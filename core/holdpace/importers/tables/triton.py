"""Reading the reports of Triton's `perf_report`: its CSV, and the data frames that it prints.

The sizes come first, and then a column for each provider. Every provider is gated.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from holdpace.errors import HoldpaceError
from holdpace.failures import MESSAGE_LENGTH
from holdpace.importers.directions import direction
from holdpace.importers.notices import warn
from holdpace.importers.source import Format, Source
from holdpace.importers.tables import delimited
from holdpace.importers.tables.grid import MOST_COLUMNS, GridRow, InputTable
from holdpace.importers.tables.headings import is_measure, known_unit, read_heading, word_of
from holdpace.importers.tables.layouts import Column, Layout, MetricColumn, ParamColumn
from holdpace.importers.tables.reader import read_laid_out
from holdpace.importers.tables.tool_tables import split_at_commas
from holdpace.metric_kinds import REFERENCES, words_of
from holdpace.schema import Better, Run
from holdpace.text import one_line

_FLOAT = re.compile(r"-?[0-9]+\.[0-9]+(e[-+][0-9]+)?")
_VALUE = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?|-?inf|nan|none|", re.IGNORECASE)
_NO_VALUE = re.compile(r"-?(inf|0+\.?0*(e\+00)?)|-[0-9.]+|nan|none|", re.IGNORECASE)
_WHOLE = re.compile(r"-?[1-9][0-9]*(\.0*)?|[0-9.]+e\+[0-9]+|0(\.0*)?")
_CSV_START = re.compile(r"[^\n]*,[^\n]*\n[^\n]*[0-9]\.[0-9]")
_FIRST_ROW = re.compile(r"\n *0 +[^\n]*[0-9]\.[0-9]")
_ROW = re.compile(r" *([0-9]+|\.\.\.?) ")
_WORD_END = re.compile(r"\S(?= |$)")
# Newer versions end each provider's heading with the plot's `ylabel`, which may hold brackets itself.
_LABELLED = re.compile(r"(.+?) \(((?:[^()]|\([^()]*\))*)\)")
_FRACTIONAL_SETTINGS = frozenset(
    {"size", "sparsity", "density", "dropout", "p", "ratio", "alpha", "beta", "scale", "eps"}
)
_LAST_WORDS: dict[str, Better] = {
    **dict.fromkeys(("ms", "us", "latency", "time"), "lower"),
    **dict.fromkeys(("tflops", "gflops", "gbps", "throughput", "bandwidth"), "higher"),
}
# A script that runs one plot for several shapes prints each above its report, as `llama N=4096 K=4096:`.
_SHAPE = re.compile(r"(?=.*\w=\w)(?!.*[0-9]:[0-9][0-9])(.*):")
_LOST_ROWS = "pandas left out some of the report's rows; the CSV of save_path has them all"
_MISMATCH = re.compile(r"\u274c.*\b(differ|mismatch)", re.IGNORECASE)


class Report(NamedTuple):
    """A table with its plot's name, and the params that tell it from other reports of that name."""

    title: str | None
    table: InputTable
    params: dict[str, str]


def _from_csv(source: Source) -> Iterator[Report]:
    """A CSV file with the fixed decimals of Triton, if its headings leave the table reader in doubt."""
    if not _CSV_START.match(source.text):
        return
    header, *rows = (GridRow(number, split_at_commas(text)) for number, text in source.lines)
    width = len(header.cells)
    if not (1 < width <= MOST_COLUMNS and all(header.cells) and all(len(row.cells) == width for row in rows)):
        return
    table = InputTable(header.cells, rows, comma_separated=True, header_number=header.number)
    first = _first_provider(table)
    roles = [read_heading(each).role for each in header.cells]
    # A provider may be called `Kernel` or `Model`.
    if first is None or {*roles[:first], *({*roles[first:]} - {"benchmark"})} - {
        None,
        "param",
        "metric_values",
    }:
        return
    decimals = {
        len(cell.partition(".")[2]) for row in rows for cell in row.cells[first:] if _FLOAT.match(cell)
    }
    has_float_sizes = all(_FLOAT.fullmatch(cell) for cell in table.column(0))
    if (decimals == {6} or (len(decimals) == 1 and has_float_sizes)) and not all(roles):
        yield Report(None, table, {})


def _from_console(source: Source) -> Iterator[Report]:
    """Each frame that follows a line with the plot's name and a colon."""
    lines = [line.rstrip() for line in source.log.split("\n")] if _FIRST_ROW.search(source.log) else []
    seen: Counter[tuple[str, ...]] = Counter()
    for at, title in enumerate(lines[:-1]):
        if title.endswith(":") and (table := _frame(lines, at + 1)) and _first_provider(table):
            shape = _SHAPE.fullmatch(lines[at - 1].strip()[:MESSAGE_LENGTH]) if at else None
            params = {"heading": shape[1]} if shape else {}
            # Taken for samples of one case, unlike reports would hide each other's changes.
            seen[key := (title, *params.values())] += 1
            if seen[key] > 1:
                params["report"] = str(seen[key])
            yield Report(title.removesuffix(":").strip() or None, table, params)


def _frame(lines: Sequence[str], start: int) -> InputTable | None:
    """The frame whose header is at this index. Pandas continues a wide one below, after a backslash."""
    table = None
    while True:
        end = start + 1
        while end < len(lines) and _ROW.match(lines[end]):
            end += 1
        block = [line.removesuffix("\\").rstrip() for line in lines[start:end]]
        if len(block) < 2 or block[1].split()[0] != "0":
            return None
        headings, *cells = _split_block(block)
        rows = [GridRow(start + 2 + at, each) for at, each in enumerate(cells)]
        if table and len(rows) == len(table.rows):
            headings = [*table.headings, *headings]
            rows = [
                GridRow(old.number, old.cells + new.cells) for old, new in zip(table.rows, rows, strict=True)
            ]
        elif table:
            return None
        table = InputTable(headings, rows, header_number=table.header_number if table else start + 1)
        if not any(line.endswith("\\") for line in lines[start : start + 2]):
            return table if 1 < len(headings) <= MOST_COLUMNS else None
        start = end + 1


def _split_block(block: list[str]) -> list[list[str]]:
    """The cells of a header and its rows, without the row numbers. Columns are flush right."""
    width = len(block[1])
    # A line of another length is not of the frame, or was cut short.
    rows = [line for line in block[1:] if len(line) == width]
    lines = [block[0].rjust(width)[-width:], *(_ROW.sub(lambda n: " " * len(n[0]), each, 1) for each in rows)]
    ends = set.intersection(*({found.end() for found in _WORD_END.finditer(line)} for line in lines))
    return [[line[left:right].strip() for left, right in pairwise([0, *sorted(ends)])] for line in lines]


def _is_ellipsis(cell: str) -> bool:
    return cell in ("..", "...")


def _first_provider(table: InputTable) -> int | None:
    """The index of the first column of measurements. None if the table does not end in such columns."""
    columns = [
        [each for each in table.column(at) if not _is_ellipsis(each)] for at in range(len(table.headings))
    ]
    first = len(columns)
    while first > 1 and all(map(_VALUE.fullmatch, columns[first - 1])):
        first -= 1
    labels = [found[2] if (found := _LABELLED.fullmatch(each)) else None for each in table.headings]
    for index in range(first, len(columns)):
        cells = columns[index]
        if labels[index] is not None and len(set(labels[index:])) == 1:
            return index
        if _names_a_provider(table.headings[index]) and any(map(_FLOAT.fullmatch, cells)):
            return index
        if index == len(columns) - 1 and any(map(_FLOAT.fullmatch, cells)):
            return index
        # A size with a fraction is round, and either says so or is needed to tell the rows apart.
        cases = [len({tuple(row.cells[:end]) for row in table.rows}) for end in (index, index + 1)]
        is_needed = cases[0] < cases[1]
        is_named = not _FRACTIONAL_SETTINGS.isdisjoint(words_of(table.headings[index]))
        if not (all(map(_WHOLE.fullmatch, cells)) or (_is_round(cells) and (is_needed or is_named))):
            return index
    return None


def _names_a_provider(heading: str) -> bool:
    """Whether a heading is a library's, whose values may be as round as a size's. `triton_block` is not."""
    return bool(words_of(heading) & {*REFERENCES, "triton", "ours"}) and read_heading(heading).role != "param"


def _is_round(cells: list[str]) -> bool:
    return all(len(cell.partition(".")[2].rstrip("0")) <= 3 or "e-" in cell for cell in cells)


def _provider(heading: str, label: str | None, title: str | None, stated: Better | None) -> MetricColumn:
    """A provider's metric. `label` is what all their headings end in, and `stated` is `--better`."""
    own = read_heading(heading)
    name, unit = own.name, own.unit
    if label is not None and not unit:
        inner = read_heading(label) if label else own
        name = word_of(heading.removesuffix(f"({label})")) if not label or "(" in label else name
        unit = inner.unit if label else None
    elif unit and label is None and not is_measure(unit):
        name, unit = word_of(f"{name} {unit}"), None
    of_label = direction(label or "", known_unit(unit or ""))
    better = of_label or _said_by_end(name) or stated or _said_by_end(title or "")
    return MetricColumn(name, unit or "", "higher" if "speedup" in words_of(name) else better, True)


def _said_by_end(name: str) -> Better | None:
    """Which way is better, if a name ends in what it measures. `low-latency-gemm` may plot anything."""
    words = [*re.findall("[a-z]+", name.lower()), "vs"]
    return _LAST_WORDS.get(words[words.index("vs") - 1])


def _laid_out(source: Source, report: Report) -> tuple[InputTable, Layout]:
    title, table, params = report
    where = f"line {table.header_number}"
    if any(map(_is_ellipsis, table.headings)):
        raise HoldpaceError(
            f"{where}: pandas left out some of the report's columns; read the CSV of save_path"
        )
    rows = [row for row in table.rows if not _is_ellipsis(row.cells[0])]
    if len(rows) < len(table.rows):
        warn(f"{where}: {_LOST_ROWS}")
    first = _first_provider(table) or 1
    labels = {found[2] if (found := _LABELLED.fullmatch(each)) else None for each in table.headings[first:]}
    label = labels.pop() if len(labels) == 1 else None
    columns: dict[str, Column] = {}
    for index, heading in enumerate(table.headings):
        column = _provider(heading, label, title, source.better) if index >= first else ParamColumn()
        columns[re.escape(heading)] = "ignored" if heading == "Diff" else column
    table = replace(
        table,
        rows=[
            GridRow(number, [*map(_size, cells[:first]), *_values(cells[first:])]) for number, cells in rows
        ],
    )
    if title:
        table, columns = table.with_column("plot_name", title), columns | {"plot_name": "benchmark"}
    for name, value in params.items():
        table, columns = (
            table.with_column(f"plot_{name}", value),
            columns | {f"plot_{name}": ParamColumn(name)},
        )
    return table, Layout([], columns, names_say_direction=False)


def _size(cell: str) -> str:
    """A size in one spelling. Pandas pads it to the digits of the column's other sizes."""
    return repr(float(cell)) if _FLOAT.fullmatch(cell) else cell


def _values(cells: list[str]) -> list[str]:
    """The providers' cells. One that has no value, as when it ran out of memory, hides no other."""
    if all(map(_NO_VALUE.fullmatch, cells)):
        return ["nan"] * len(cells)
    return ["" if _NO_VALUE.fullmatch(cell) else cell for cell in cells]


def _reports(source: Source) -> list[Report]:
    return [] if source.is_json else list(_from_console(source)) or list(_from_csv(source))


def _read(source: Source) -> Iterator[Run]:
    if not (reports := _reports(source)):
        yield from delimited.read(source)
        return
    [run] = read_laid_out(source, [_laid_out(source, report) for report in reports])
    if wrong := next((text for _, text in source.lines if _MISMATCH.match(text)), None):
        message = one_line(wrong, MESSAGE_LENGTH)
        failure = {"benchmark": source.name or "script", "status": "wrong_output", "message": message}
        run.results += source.run({"results": [failure]}).results
    if any(_is_ellipsis(row.cells[0]) for report in reports for row in report.table.rows):
        # They may have regressed even if the other side lacks them too.
        lost = {"benchmark": "lost rows", "status": "crash", "message": _LOST_ROWS, "unmeasured": True}
        run.results += source.run({"results": [lost]}).results
    yield run


FORMAT = Format("triton", lambda source: bool(_reports(source)), _read, has_columns=True)
