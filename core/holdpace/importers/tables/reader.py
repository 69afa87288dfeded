"""From tables to runs: one for the whole file, or one for each commit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tables.cases import Cases, Reading
from holdpace.importers.tables.columns import assign_columns
from holdpace.importers.tables.grid import GridRow, Table
from holdpace.importers.tables.headings import word_of
from holdpace.importers.tables.migraphx_bot import as_two_runs
from holdpace.importers.tables.run_groups import Places, RunKey, oldest_first
from holdpace.params import Params, params_key
from holdpace.schema import CaseKey, Run, Status
from holdpace.text import one_line

_SUMMARIES = {"total", "totals", "grand_total", "sum", "average", "avg", "mean", "geomean", "geometric_mean"}
_PLACES_NAMED = 5


@dataclass(slots=True)
class _Case:
    params: Params
    place: str
    table: int
    status: Status = "skipped"
    message: str | None = None
    readings: list[Reading] = field(default_factory=list)
    base: "_Case | None" = None


@dataclass(slots=True)
class _Run:
    dates: dict[str, Any] = field(default_factory=dict)
    cases: dict[CaseKey, _Case] = field(default_factory=dict)


def read_tables(source: Source, found: Iterable[Table | None]) -> Iterator[Run]:
    tables = [table for table in found if table and table.rows]
    if not tables:
        raise HoldpaceError("no table found: it needs headings, such as benchmark,value,unit, and rows below")
    runs: dict[RunKey, _Run] = {}
    for index, table in enumerate(tables):
        _gather(source, as_two_runs(table) or table, index, runs)
    cases = [case for run in runs.values() for case in run.cases]
    if len(runs) > 2 and len(set(cases)) == len(cases):
        warn("no case is in two runs; if a column changes with every commit, put # before its heading")
    documents = [{**dict(key), **run.dates, "results": run} for key, run in runs.items()]
    runs.clear()
    for document in oldest_first(documents):
        own = document.pop("results").cases
        fields = {name: value for name, value in document.items() if name not in ("run", "day")}
        with naming(f"the run that starts at {next(iter(own.values())).place}"):
            yield source.run(fields | {"results": [_result(name, case) for (name, _), case in own.items()]})


def _gather(source: Source, table: Table, index: int, runs: dict[RunKey, _Run]) -> None:
    _set_summaries_aside(table)
    columns = assign_columns(table)
    cases, places, nameless = Cases(table, columns, source), Places(table, columns.roles), []
    excluded = []
    for row in table.rows:
        if cases.is_excluded(row):
            excluded.append(row)
            continue
        status, message, readings = cases.outcome(row)
        benchmark, place = cases.benchmark(row), table.place(row)
        if benchmark is None:
            nameless.append(row)
            continue
        run, params = runs.setdefault(places.key(row), _Run()), cases.params(row)
        for role, moment in places.dates(row).items():
            run.dates[role] = min(moment, run.dates.get(role, moment))
        case = run.cases.setdefault((benchmark, params_key(params)), _Case(params, place, index))
        source.limits.require("max_results", len(run.cases), place, "results in a run")
        if cases.side(row) == "base":
            case.base = case.base or _Case(params, place, index)
            case = case.base
        if case.table != index and {each.name for each in readings} & {each.name for each in case.readings}:
            # A comment may show its worst rows again above the whole table.
            if all(reading in case.readings for reading in readings):
                continue
            raise HoldpaceError(
                f"{place}: {one_line(benchmark, 60)!r} is also in another table, at {case.place}; "
                "save each table as a file of its own, or add a column that tells them apart"
            )
        case.readings += readings
        if case.status in ("ok", "skipped") and (status != "skipped" or case.status == "skipped"):
            case.status, case.message = status, message
    _warn_of(table, nameless, "a row with no benchmark name")
    _warn_of(table, excluded, "an excluded row")
    _warn_of(table, table.footers, "a footer")


def _set_summaries_aside(table: Table) -> None:
    """`Total` as the last row is no benchmark. A whole row called `sum` may well measure that operation."""
    rows = table.rows
    while len(rows) > 1 and word_of(next(filter(None, rows[-1].cells), "").rstrip(":")) in _SUMMARIES:
        label = next(filter(None, rows[-1].cells))
        is_complete = all(
            last or not first for first, last in zip(rows[0].cells, rows[-1].cells, strict=True)
        )
        if is_complete and label in ("sum", "mean", "avg", "average"):
            break
        table.footers.insert(0, rows.pop())


def _warn_of(table: Table, rows: list[GridRow], what: str) -> None:
    if numbers := list(dict.fromkeys(str(row.number) for row in rows)):
        more = f" and {len(numbers) - _PLACES_NAMED:,} more" * (len(numbers) > _PLACES_NAMED)
        warn(f"{table.unit} {', '.join(numbers[:_PLACES_NAMED])}{more}: left out {what}")


def _result(benchmark: str, case: _Case) -> dict[str, Any]:
    base = _measurement(benchmark, case.base) if case.base else None
    return {"benchmark": benchmark, "params": case.params, **_measurement(benchmark, case), "base": base}


def _measurement(benchmark: str, case: _Case) -> dict[str, Any]:
    metrics: dict[str, dict[str, Any]] = {}
    for reading in case.readings if case.status == "ok" else ():
        if reading.value is not None:
            is_headline = reading.name == case.readings[0].name
            gated = is_headline if reading.gated is None else reading.gated
            kind = {"name": reading.name, "unit": reading.unit, "better": reading.better}
            metric = metrics.setdefault(reading.name, kind | {"gated": gated, "samples": []})
            if not kind.items() <= metric.items():
                raise HoldpaceError(
                    f"{one_line(benchmark, 60)!r} repeats with another unit or direction; "
                    "tell its rows apart in a 'metric' column"
                )
            metric["samples"].append(reading.value)
    return {
        "status": "skipped" if case.status == "ok" and not metrics else case.status,
        "message": case.message,
        "metrics": list(metrics.values()),
    }
