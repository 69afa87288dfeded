"""Reading llama.cpp's `llama-bench`, as JSON, JSON Lines, CSV or Markdown.

Its columns change between builds.
"""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel, ConfigDict

from holdpace.files import naming
from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools.documents import JsonObjects, Number, Repetitions, scalars
from holdpace.importers.tools.printed import NUMBER, failure_in, file_name, log_matches, number
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format
from holdpace.validation import validate

_CONTEXT = ("build_commit", "cpu_info", "gpu_info", "model_size", "size", "params")
_NO_SETTING = ("build_number", "test_time", "model_n_params", "stddev_ns", "stddev_ts", "samples_ns")
# A setting that is off is left out, so that a build which adds one keeps the identity of its cases.
_OFF = ("", "0", "0.0", "0.00", "0,00", "0x0", "false")
_CSV_HEADER = pattern(r"^(?=[^\n]{0,2000}\bmodel[_ ]type\b)[^\n:]{0,2000}?([,;\t])[ \"]{0,2}avg[_ ]ts\b")
_MARKDOWN_HEADER = pattern(r"^\|? *+model *+\|[^\n]{0,2000}\| *+t/s *+(?:\||$)")
_BUILD = pattern(r"^build: (\w++) \(\d++\)")
_RULE = pattern(r"[-|: ]++$")
_RATE = pattern(rf"({NUMBER}) *+(?:(?:±|Â±|\+/?-|\?)[^|]*+)?$")
_FAILURE = pattern(
    r"^(?:\w++: )?error: failed to|\w++: failed to (?:decode|run)"
    r"|.{0,200}(?:core dumped|GGML_ASSERT[(:])|(?:CUDA|ROCm) error: |Segmentation fault|terminate called"
)
# As a spreadsheet saves a count.
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[., '\u00a0\u202f]\d{3})++")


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
    return result


def _find_json(source: Source) -> Iterator[ToolResult]:
    return (_from_test(test, index) for index, test in enumerate(_TESTS.read(source)))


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
    """The rows of each Markdown table. A launch names its build below its table."""
    columns: list[str] = []
    table: list[ToolResult] = []
    outer_bars = False
    for line, following in zip_longest(source.lines, source.lines[1:]):
        cells = [cell.strip(" \t*`") for cell in line.text.removeprefix("|").removesuffix("|").split("|")]
        is_row = line.text.startswith("|") if outer_bars else len(cells) == len(columns)
        if _MARKDOWN_HEADER.match(line.text):
            yield from table
            columns, outer_bars, table = [cell.lower() for cell in cells], line.text.startswith("|"), []
        elif build := _BUILD.match(line.text):
            for result in table:
                result.context.setdefault("build_commit", build[1])
        elif _RULE.match(line.text):
            continue
        elif len(cells) > 1 and following and _is_rule(following) and not _RATE.match(cells[-1]):
            # The heading of some other table.
            columns, outer_bars = [], False
        elif is_row:
            table.append(_markdown_row(_row(columns, cells, line), line, outer_bars))
    yield from table


def _is_rule(line: LogLine) -> bool:
    return "|" in line.text and bool(_RULE.match(line.text))


def _markdown_row(row: dict[str, str], line: LogLine, outer_bars: bool) -> ToolResult:
    rate = _RATE.match(row.pop("t/s", ""))
    if not rate or (outer_bars and not line.text.endswith("|")):
        raise line.error("expected a whole row with tokens a second")
    if "test" in row:
        row["test"] = "".join(row["test"].lower().split())
    values = [MetricValue("rate", number(rate[1], line), "tokens/s", "higher")]
    return _result(row.pop("model", ""), row, values, line.number)


def _row(columns: list[str], cells: list[str], line: LogLine) -> dict[str, str]:
    if len(cells) < len(columns) or any(cells[len(columns) :]):
        raise line.error(f"the row has {len(cells)} cells and the header {len(columns)}")
    return {column: cell for column, cell in zip(columns, cells, strict=False) if column}


def _with_failures(
    find: Callable[[Source], Iterator[ToolResult]],
) -> Callable[[Source], Iterator[ToolResult]]:
    """`find`, plus a failed result if the log has an error: a failing test ends the program and prints no
    row.
    """

    def find_all(source: Source) -> Iterator[ToolResult]:
        yield from find(source)
        if _FAILURE.search(source.log):
            errors = [line for line in source.lines if "error" in line.text or _FAILURE.match(line.text)]
            yield ToolResult("llama-bench").with_status(*failure_in(errors, "llama-bench failed"))

    return find_all


FORMATS = [
    tool_format("llama-bench-json", _TESTS.are_in, _with_failures(_find_json)),
    tool_format(
        "llama-bench-csv", lambda source: log_matches(source, _CSV_HEADER), _with_failures(_find_csv)
    ),
    tool_format(
        "llama-bench-md", lambda source: log_matches(source, _MARKDOWN_HEADER), _with_failures(_find_markdown)
    ),
]
