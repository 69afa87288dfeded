"""Reading llama.cpp's `llama-bench`, as JSON, JSON Lines, CSV or Markdown.

Its columns change between builds. A case has the params that are printed, and `holdpace.llm_settings` says
which of them are equal.
"""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import Any

from pydantic import BaseModel, ConfigDict

from holdpace.files import naming
from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.source import Source
from holdpace.importers.tables.statuses import status_in
from holdpace.importers.tools.documents import JsonObjects, Number, Repetitions, scalars
from holdpace.importers.tools.llama_logs import (
    CardLists,
    card_environment,
    failed_launch,
    fatal_errors,
    possible_errors,
)
from holdpace.importers.tools.printed import NUMBER, file_name, first_match, log_matches, number
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.validation import validate

_TOOL = "llama-bench"
_CONTEXT = ("build_commit", "cpu_info", "gpu_info", "model_size", "size", "params")
_NO_SETTING = ("build_number", "test_time", "model_n_params", "stddev_ns", "stddev_ts", "samples_ns")
# A setting that is off is left out, so that a build which adds one keeps the identity of its cases.
_OFF = ("", "0", "0.0", "0.00", "0,00", "0x0", "false")
_CSV_HEADER = pattern(r"^(?=[^\n]{0,2000}\bmodel[_ ]type\b)[^\n:]{0,2000}?([,;\t])[ \"]{0,2}avg[_ ]ts\b")
_MARKDOWN_HEADER = pattern(r"^\|? *+model *+\|[^\n]{0,2000}\| *+t/s *+(?:\||$)")
_BUILD = pattern(r"^build: (\w++) \(\d++\)")
_RULE = pattern(r"[-|: ]++$")
_RATE = pattern(rf"({NUMBER}) *+(?:(?:±|Â±|\+/?-|\?)[^|]*+)?$")
_TEST = pattern(r"(?:pp|tg) ?\d")
# What only a row of results has, and no line of a log.
_PART_OF_ROW = pattern(r"\| *+(?:[\d.,]++ [GM]iB *+(?:\||$)|(?:pp|tg) ?\d|[\d.,]++ ±)")
_AFTER_LOG = pattern(r"\w[^|]*+\|.*\|$")
_AFTER_TEST = pattern(r"^\}[\w/].*")
_LIST_BEGINS = pattern(r"^\[$")
_JSON_KEY = pattern(r'^"model_type": ')
# As a spreadsheet saves a count.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?>[., '\u00a0\u202f]\d{3})++")


class _Test(BaseModel):
    model_config = ConfigDict(extra="allow", protected_namespaces=())

    model_type: str
    n_prompt: int
    n_gen: int
    avg_ts: Number
    avg_ns: Number | None = None
    samples_ts: Repetitions = []


_TESTS = JsonObjects(_Test, lambda item: "avg_ts" in item or {"model_type", "n_gen"} <= item.keys())


def _result(model: str, fields: dict[str, Any], values: list[MetricValue], launch: int) -> ToolResult:
    result = ToolResult(model, {}, values, launch, path=str(fields.get("model_filename")))
    for key, value in scalars(fields).items():
        text = str(value).lower()
        if key == "model_filename":
            result.context[key] = file_name(str(value))
        elif key in _CONTEXT:
            result.context[key] = value
        elif text in ("none", "auto"):
            # Either may be a default, and yet `-dev none` is not `-dev auto`.
            result.context[key] = text
        elif key not in _NO_SETTING and text not in _OFF:
            # CSV writes true as 1.
            result.params[key] = 1 if text == "true" else value
    return result


def _from_test(test: _Test, launch: int) -> ToolResult:
    values = [
        MetricValue("rate", test.avg_ts, "tokens/s", "higher", test.samples_ts),
        MetricValue("time", test.avg_ns, "ns"),
    ]
    result = _result(test.model_type, test.model_extra or {}, values, launch)
    result.params |= {"n_prompt": test.n_prompt, "n_gen": test.n_gen}
    if cards := result.context.get("gpu_info"):
        result.environment = card_environment(re.split(r", |/(?![^(]*\))", str(cards)), result.params)
    elif processor := result.context.get("cpu_info"):
        result.environment = {"cpu": str(processor)}
    return result


def _with_whole_json(source: Source) -> Source:
    """The log without what runs into the end of each test, and with the list's end if a crash left it out."""
    if source.is_json or '"avg_ts"' not in source.log or not log_matches(source, _JSON_KEY):
        return source
    log = _AFTER_TEST.sub("}", source.log)
    is_open = log.count("\n]") < len(_LIST_BEGINS.findall(log)) and fatal_errors(source.lines)
    return replace(source, data=(f"{log}\n]" if is_open else log).encode(errors="replace"))


def _is_json(source: Source) -> bool:
    return _TESTS.are_in(_with_whole_json(source))


def _find_json(source: Source) -> Iterator[ToolResult]:
    return (_from_test(test, index) for index, test in enumerate(_TESTS.read(_with_whole_json(source))))


def _find_csv(source: Source) -> Iterator[ToolResult]:
    columns, delimiter = [], ","
    for line in source.lines:
        if header := _CSV_HEADER.match(line.text):
            delimiter = header[1]
            columns = [cell.lower().replace(" ", "_") for cell in _csv_cells(line, delimiter)]
        elif columns and (line.text.startswith('"') or line.text.count(delimiter) > len(columns) / 2):
            row = _row(columns, _csv_cells(line, delimiter), line)
            for key, cell in row.items():
                if key.startswith("n_") and _GROUPED.fullmatch(cell):
                    row[key] = re.sub(r"\D", "", cell)
            if any(row.values()):
                with naming(f"line {line.number}"):
                    test = validate(_Test, row)
                yield _from_test(test, line.number)


def _csv_cells(line: LogLine, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise line.error(str(error)) from None
    if line.text.count('"') % 2:
        raise line.error("the row is cut off within a quoted cell")
    return [cell.strip() for cell in cells]


def _find_markdown(source: Source) -> Iterator[ToolResult]:
    """The rows of each Markdown table, and a failure for each that its launch did not finish."""
    lines, cards = source.lines, CardLists(source.lines)
    starts = [at for at, line in enumerate(lines) if _MARKDOWN_HEADER.match(line.text)]
    for start, end in pairwise([*starts, len(lines)]):
        header, below = lines[start], lines[start + 1 : end]
        rows = dict(_markdown_rows(header, below))
        # A launch that finishes names its build below its table.
        build = first_match(below, _BUILD)
        last = max(rows, default=header).number
        after = [line for line in below if line.number > last]
        has_failed = not build and (not rows or possible_errors(after))
        for line, result in rows.items():
            result.environment = card_environment(cards.before(line.number), result.params)
            if build and line.number < build[1].number:
                result.context.setdefault("build_commit", build[0][1])
            result.cut_short = None if build or has_failed else "possibly"
            yield result
        if has_failed:
            yield failed_launch(_TOOL, after if rows else lines[:end])


def _markdown_rows(header: LogLine, lines: list[LogLine]) -> Iterator[tuple[LogLine, ToolResult]]:
    """The rows below a header. Back ends log between them, and some of them log tables of their own."""
    columns, outer_bars = [cell.lower() for cell in _cells(header.text)], header.text.startswith("|")
    is_other_table = False
    for line, following in zip_longest(lines, lines[1:]):
        # A log line without its newline runs into the row.
        is_after_log = outer_bars and line.text.count("|") == len(columns) + 1 and _AFTER_LOG.match(line.text)
        cells = _cells(line.text[line.text.index("|") :] if is_after_log else line.text)
        row = dict(zip(columns, cells, strict=False))
        is_whole = len(cells) == len(columns) and _RATE.match(row["t/s"])
        has_shape = is_after_log or line.text.startswith("|") if outer_bars else len(cells) == len(columns)
        if _RULE.match(line.text):
            continue
        if len(cells) > 1 and following and _is_rule(following) and not _RATE.match(cells[-1]):
            is_other_table = True
        elif is_other_table and not (is_whole and _TEST.match(row.get("test", "")) and "±" in row["t/s"]):
            continue
        elif has_shape and (is_whole or _PART_OF_ROW.search(line.text)):
            is_other_table = False
            yield line, _markdown_row(_row(columns, cells, line), line, outer_bars)


def _cells(text: str) -> list[str]:
    return [cell.strip(" \t*`") for cell in text.removeprefix("|").removesuffix("|").split("|")]


def _is_rule(line: LogLine) -> bool:
    return "|" in line.text and bool(_RULE.match(line.text))


def _markdown_row(row: dict[str, str], line: LogLine, outer_bars: bool) -> ToolResult:
    cell = row.pop("t/s", "")
    rate, status = _RATE.match(cell), cell and status_in(cell)
    if not (rate or status) or (outer_bars and not line.text.endswith("|")):
        raise line.error("expected a whole row with tokens a second")
    if "test" in row:
        row["test"] = "".join(row["test"].lower().split())
    values = [MetricValue("rate", number(rate[1], line), "tokens/s", "higher")] if rate else []
    result = _result(row.pop("model", ""), row, values, line.number)
    return result.with_status(status, cell) if status and not rate else result


def _row(columns: list[str], cells: list[str], line: LogLine) -> dict[str, str]:
    if len(cells) < len(columns) or any(cells[len(columns) :]):
        raise line.error(f"the row has {len(cells)} cells and the header {len(columns)}")
    return {column: cell for column, cell in zip(columns, cells, strict=False) if column}


def has_markdown(source: Source) -> bool:
    """Whether a log holds a table of llama-bench's."""
    return log_matches(source, _MARKDOWN_HEADER)


def _with_failures(
    find: Callable[[Source], Iterator[ToolResult]],
) -> Callable[[Source], Iterator[ToolResult]]:
    """`find`, plus a failed result if the program died: a failing test ends it and prints no row."""

    def find_all(source: Source) -> Iterator[ToolResult]:
        has_died, has_rows = not source.is_json and bool(fatal_errors(source.lines)), False
        for result in find(source):
            has_rows = True
            if not (has_died and result.name == _TOOL):
                yield result
        if has_died or (not has_rows and log_matches(source, _CSV_HEADER)):
            yield failed_launch(_TOOL, source.lines)

    return find_all


FORMATS = [
    tool_format("llama-bench-json", _is_json, _with_failures(_find_json)),
    tool_format(
        "llama-bench-csv", lambda source: log_matches(source, _CSV_HEADER), _with_failures(_find_csv)
    ),
    tool_format("llama-bench-md", has_markdown, _with_failures(_find_markdown)),
]
