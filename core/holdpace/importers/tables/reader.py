"""Turning tables into runs: one for the whole file, or one for each commit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tables.chosen_columns import require_columns
from holdpace.importers.tables.column_roles import LaidOut, assign_columns
from holdpace.importers.tables.columns import Columns
from holdpace.importers.tables.cut_rows import stops_early
from holdpace.importers.tables.exports import read_export, reads_as_export
from holdpace.importers.tables.grid import DECIMAL_MARKS, GridRow, InputTable
from holdpace.importers.tables.layouts import Layout
from holdpace.importers.tables.migraphx_bot import as_runs
from holdpace.importers.tables.result_tables import of_results
from holdpace.importers.tables.rows import MetricCell, RowReader
from holdpace.importers.tables.run_groups import RunGrouping, RunKey, oldest_first, take_environments
from holdpace.importers.tables.summaries import set_summaries_aside
from holdpace.importers.tables.unread_numbers import numbers_by_name
from holdpace.metric_kinds import worth_gating
from holdpace.params import Params, params_key
from holdpace.schema import CaseKey, Run, Status
from holdpace.text import first_few, one_line

_ROWS_NAMED = 5


@dataclass(slots=True)
class _Case:
    """What the rows so far say of one case. `location` is that of its first row."""

    params: Params
    location: str
    table_index: int
    status: Status = "skipped"
    message: str | None = None
    fails_only_by_note: bool = False
    metric_cells: list[MetricCell] = field(default_factory=list)
    base: "_Case | None" = None


@dataclass(slots=True)
class _Run:
    dates: dict[str, Any] = field(default_factory=dict)
    cases: dict[CaseKey, _Case] = field(default_factory=dict)


def read_tables(
    source: Source, found: Iterable[InputTable | None], layout: Layout | None = None
) -> Iterable[Run]:
    """The runs in a file's tables, oldest first. Repeated rows of a case are its samples."""
    tables = [table for table in found if table]
    if not layout and any(reads_as_export(source, table.headings) for table in tables):
        return read_export(source, tables)
    tables = [table for table in tables if table.rows]
    if layout:
        return read_laid_out(source, [(table, layout) for table in tables])
    tables = as_runs(source, tables)
    kept = of_results(source, tables)
    for table in kept:
        set_summaries_aside(table)
    return read_laid_out(source, [(table, None) for table in kept], tables)


def read_laid_out(
    source: Source, tables: Sequence[LaidOut], others: Sequence[InputTable] = ()
) -> Iterator[Run]:
    """As `read_tables`, with a layout for each table. An option may name a column of `others` too."""
    if not tables:
        raise HoldpaceError("no table found: it needs headings, such as benchmark,value,unit, and rows below")
    require_columns(source.columns, [each.headings for each in (*(table for table, _ in tables), *others)])
    if decimal := source.columns.decimal:
        tables = [(replace(table, decimal_mark=DECIMAL_MARKS[decimal]), layout) for table, layout in tables]
    assigned = [
        (table, columns, RunGrouping(table, columns.roles))
        for (table, _), columns in zip(tables, assign_columns(source, tables), strict=True)
    ]
    environments = take_environments(assigned)
    runs: dict[RunKey, _Run] = {}
    for index, (table, columns, grouping) in enumerate(assigned):
        # A tool prints its table again for each launch.
        _add_table(source, table, columns, grouping, 0 if tables[index][1] else index, runs)
    cases = [case for run in runs.values() for case in run.cases]
    if len(runs) > 2 and len(set(cases)) == len(cases):
        warn("no case is in two runs; if a column changes with every commit, give it to --ignore-columns")
    around = {name: value for table, _ in tables for name, value in table.environment.items()}
    unread = numbers_by_name(words for table, _ in tables for words in table.unread)
    stops = any(stops_early(source, table, columns) for table, columns, _ in assigned)
    documents = [
        {**dict(key), **run.dates, "environment": around | environments.get(key, {}), "results": run}
        for key, run in runs.items()
    ]
    runs.clear()
    for document in oldest_first(documents):
        own = document.pop("results").cases
        fields = {name: value for name, value in document.items() if name not in ("run", "day")}
        with naming(f"the run that starts at {next(iter(own.values())).location}"):
            results = [_result(name, case) for (name, _), case in own.items()]
            if unread:
                next((each for each in results if each["status"] == "ok"), results[0])["unread"] = unread
            # Of several runs, it is the one with the file's last number.
            is_cut = stops and (len(documents) == 1 or any(map(_ends_the_file, results)))
            yield source.run(fields | {"cut_short": "possibly" if is_cut else None, "results": results})


def _ends_the_file(result: dict[str, Any]) -> bool:
    return any("cut_step" in metric for metric in result.get("metrics", ()))


def _add_table(
    source: Source,
    table: InputTable,
    columns: Columns,
    grouping: RunGrouping,
    index: int,
    runs: dict[RunKey, _Run],
) -> None:
    """Add the rows of one table to `runs`. `index` tells it from the file's other tables."""
    reader = RowReader(table, columns, source)
    nameless, excluded = [], []
    for row in table.rows:
        if reader.is_excluded(row):
            excluded.append(row)
            continue
        status, message, metric_cells, fails_only_by_note = reader.measurement(row)
        benchmark, location = reader.benchmark(row), table.location(row)
        if benchmark is None:
            nameless.append(row)
            continue
        run, params = runs.setdefault(grouping.key(row), _Run()), reader.params(row)
        for role, moment in grouping.dates(row).items():
            run.dates[role] = min(moment, run.dates.get(role, moment))
        case = run.cases.setdefault((benchmark, params_key(params)), _Case(params, location, index))
        source.limits.require("max_results", len(run.cases), location, "results in a run")
        if reader.side(row) == "base":
            case.base = case.base or _Case(params, location, index)
            case = case.base
        if case.table_index != index and {each.name for each in metric_cells} & {
            each.name for each in case.metric_cells
        }:
            # A comment may show its worst rows again above the whole table.
            if all(metric_cell in case.metric_cells for metric_cell in metric_cells):
                continue
            raise HoldpaceError(
                f"{location}: {one_line(benchmark, 60)!r} is also in another table, at {case.location}; "
                "save each table as a file of its own, or add a column that tells them apart"
            )
        case.metric_cells += metric_cells
        if case.status in ("ok", "skipped") and (status != "skipped" or case.status == "skipped"):
            case.status, case.message, case.fails_only_by_note = status, message, fails_only_by_note
    _warn_left_out(table, nameless, "a row with no benchmark name")
    _warn_left_out(table, excluded, "an excluded row")
    _warn_left_out(table, table.footers, "a footer")


def _warn_left_out(table: InputTable, rows: list[GridRow], what: str) -> None:
    if numbers := list(dict.fromkeys(str(row.number) for row in rows)):
        warn(f"{table.row_label} {first_few(numbers, _ROWS_NAMED)}: left out {what}")


def _result(benchmark: str, case: _Case) -> dict[str, Any]:
    base = _measurement(benchmark, case.base) if case.base else None
    head = _measurement(benchmark, case) | ({"unmeasured": True} if case.fails_only_by_note else {})
    return {"benchmark": benchmark, "params": case.params, **head, "base": base}


def _measurement(benchmark: str, case: _Case) -> dict[str, Any]:
    metrics: dict[str, dict[str, Any]] = {}
    # A table with a row for each measurement gates the case's first, and all its other times and rates.
    kinds = list(dict.fromkeys((each.name, each.unit) for each in case.metric_cells if each.gated is None))
    unstated = {name for name, _ in compress(kinds, worth_gating(kinds))} if len(kinds) > 1 else set()
    for metric_cell in case.metric_cells:
        if case.status == "ok" and metric_cell.value is not None:
            is_due = metric_cell.name == case.metric_cells[0].name or metric_cell.name in unstated
            gated = is_due if metric_cell.gated is None else metric_cell.gated
            kind = {"name": metric_cell.name, "unit": metric_cell.unit, "better": metric_cell.better}
            metric = metrics.setdefault(metric_cell.name, kind | {"gated": gated, "samples": []})
            if not kind.items() <= metric.items():
                raise HoldpaceError(
                    f"{one_line(benchmark, 60)!r} repeats with another unit or direction; "
                    "tell its rows apart in a 'metric' column"
                )
            metric["samples"].append(metric_cell.value)
            if metric_cell.rounding:
                metric["rounding"] = max(metric_cell.rounding, metric.get("rounding", 0))
            if metric_cell.cut_step:
                metric |= {"cut_step": metric_cell.cut_step, "cut_losses": [*metric_cell.cut_losses]}
    return {
        "status": "skipped" if case.status == "ok" and not metrics else case.status,
        "message": case.message,
        "metrics": list(metrics.values()),
    }
