"""Runs as the rows of a project's CSV export. `importers/tables/exports.py` reads them back.

Verdicts rest on more than the samples, so the last column holds the rest of each run.
"""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

from holdpace.params import Scalar, params_from_text, params_key, params_text
from holdpace.schema import Measurement, Result, Run

# Release 0.1.0 ignores a column whose heading starts with `#`.
DETAILS = "#details"
RUN_COLUMNS = ("run", "commit", "branch", "testbed", "pull_request", "base_commit")
DATE_COLUMNS = ("committed_at", "measured_at")
_CASE_COLUMNS = ("benchmark", "params", "side", "status")
_SAMPLE_COLUMNS = ("metric", "unit", "better", "gated", "sample", "value")
COLUMNS = (*RUN_COLUMNS, *DATE_COLUMNS, "excluded", *_CASE_COLUMNS, *_SAMPLE_COLUMNS, DETAILS)
# Ends details that go on in the next row, and starts them there.
CONTINUED = "..."
# Excel's cells hold 32,767 characters.
_LONGEST_CELL = 30_000
_NO_CASE: list[Scalar] = [None] * (len(_CASE_COLUMNS) + len(_SAMPLE_COLUMNS))
_RUN_LEFT_OUT = {"id", "results", *RUN_COLUMNS, *DATE_COLUMNS}
_CASE_LEFT_OUT = {"benchmark", "params", "status", "base", "log", "explanation"}
_METRIC_LEFT_OUT = {"name", "unit", "better", "gated", "samples"}

_Row = tuple[list[Scalar], dict[str, Any]]


def are_export_headings(headings: Iterable[str]) -> bool:
    """Whether a table was an export, even if it has since lost or gained some columns."""
    words = {heading.lower() for heading in headings}
    has_its_own = DETAILS in words and not words.isdisjoint(("excluded", "side", "sample"))
    return has_its_own and 2 * len(words.intersection(COLUMNS)) > len(COLUMNS)


def export_rows(runs: Iterable[tuple[Run, bool]]) -> Iterator[list[Scalar]]:
    """A row for each sample of these runs, each given with whether it is excluded."""
    for position, (each, following) in enumerate(pairwise(chain(runs, [None])), 1):
        if each:
            yield from _run_rows(*each, {"position": position, "last": following is None})


def _run_rows(run: Run, excluded: bool, place: dict[str, Any]) -> Iterator[list[Scalar]]:
    names = {"run": run.id, "branch": run.branch, "testbed": run.testbed}
    dates = [moment.isoformat() if moment else None for moment in (run.committed_at, run.measured_at)]
    start = [run.id, run.commit, run.branch, run.testbed, run.pull_request, run.base_commit, *dates, excluded]
    exact, is_paired = _exact(names), run.paired
    rows = (row for result in run.results for row in _case_rows(result, exact, is_paired))
    count, (cells, details) = 1, next(rows, (_NO_CASE, {"cells": exact}))
    for following in rows:
        yield from _with_details(start, cells, details)
        count, (cells, details) = count + 1, following
    # They go in the last row, so that a file which is cut short lacks them.
    fields = run.model_dump(mode="json", exclude=_RUN_LEFT_OUT, exclude_defaults=True)
    yield from _with_details(start, cells, details | place | {"rows": count, "run": fields})


def _case_rows(result: Result, exact: dict[str, str], is_paired: bool) -> Iterator[_Row]:
    params = params_text(result.params)
    exact = exact | _exact({"benchmark": result.benchmark})
    if not _reads_back(params, result):
        exact["params"] = json.dumps(result.params)
    for side, measurement in (("head", result), ("base", result.base)):
        if measurement:
            for cells, details in _sample_rows(measurement, exact, is_paired):
                yield [result.benchmark, params, side, measurement.status, *cells], details


def _sample_rows(measurement: Measurement, exact: dict[str, str], is_paired: bool) -> Iterator[_Row]:
    """A case that is not ok gets one empty row, whatever was sent with it."""
    left_out = _CASE_LEFT_OUT | {"metrics"} if measurement.status == "ok" else _CASE_LEFT_OUT
    case = measurement.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    if measurement.status != "ok":
        yield [None] * len(_SAMPLE_COLUMNS), {"cells": exact, "case": case}
        return
    # Only pairs are judged by their iterations.
    left_out = _METRIC_LEFT_OUT if is_paired else _METRIC_LEFT_OUT | {"iterations"}
    for metric in measurement.metrics:
        fields = metric.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
        names = exact | _exact({"metric": metric.name, "unit": metric.unit})
        for number, value in enumerate(metric.samples, 1):
            cells: list[Scalar] = [metric.name, metric.unit, metric.better, metric.gated, number, value]
            yield cells, {"cells": names, "case": case, "metric": fields}
            case = fields = {}


def _with_details(start: list[Any], cells: list[Scalar], details: dict[str, Any]) -> Iterator[list[Scalar]]:
    """A row, and further ones with no case if its details are too long for a cell."""
    if not any(details.values()):
        yield [*start, *cells, None]
        return
    text = json.dumps({key: value for key, value in details.items() if value}, separators=(",", ":"))
    for at in range(0, len(text), _LONGEST_CELL):
        before, after = (CONTINUED if goes_on else "" for goes_on in (at, at + _LONGEST_CELL < len(text)))
        yield [*start, *(_NO_CASE if at else cells), f"{before}{text[at : at + _LONGEST_CELL]}{after}"]


def _exact(cells: dict[str, Any]) -> dict[str, str]:
    """The cells that a table's reader might change."""
    return {column: text for column, text in cells.items() if text and not _is_plain(text)}


def _is_plain(text: str) -> bool:
    return text == text.strip() and "'" not in text and unicodedata.is_normalized("NFC", text)


def _reads_back(params: str, result: Result) -> bool:
    try:
        return _is_plain(params) and params_key(params_from_text(params)) == params_key(result.params)
    except (ValueError, RecursionError):
        return False
