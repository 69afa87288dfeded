"""Reading the JSON of `vllm bench serve`, `throughput` and `latency`."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, ConfigDict

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import JsonObjects, Number, Repetitions, scalars
from holdpace.importers.tools.printed import file_name
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format

_SETTINGS = ("request_rate", "burstiness", "max_concurrency", "best_of", "num_requests")
_NO_SETTING = re.compile(
    r"date|run_number|endpoint_type|tokenizer_id|.*_ms|(?:total|spec_decode)_.*|rtfx|request_goodput:?"
    r"|duration|elapsed_time|max_output_tokens_per_s|max_concurrent_requests"
)
# Metadata that differs between base and head must not split a series.
_CONTEXT = re.compile(
    r"(?:^|[_-])(?:commit|sha|hash|rev|revision|version|branch|build|image|date|time|timestamp|id|host|"
    r"hostname|path|dir|url)$",
    re.IGNORECASE,
)
_LATENCY = re.compile(r"(mean|median|p[\d.]++)_(\w+)_ms")


class _Report(BaseModel):
    model_config = ConfigDict(extra="allow", protected_namespaces=())

    model_id: str | None = None
    num_prompts: int | None = None
    completed: int | None = None
    failed: int | None = None
    output_throughput: Number | None = None
    request_throughput: Number | None = None
    total_token_throughput: Number | None = None
    tokens_per_second: Number | None = None
    requests_per_second: Number | None = None
    avg_latency: Number | None = None
    latencies: Repetitions = []
    percentiles: dict[str, Number] = {}


def _is_report(item: dict[str, Any]) -> bool:
    shapes = ({"completed", "request_throughput"}, {"elapsed_time", "requests_per_second"}, {"avg_latency"})
    return "output_throughput" in item or any(shape <= item.keys() for shape in shapes)


_REPORTS = JsonObjects(_Report, _is_report)


def _find(source: Source) -> Iterator[ToolResult]:
    for index, report in enumerate(_REPORTS.read(source)):
        model = report.model_id
        name = file_name(model) if model and model.startswith(("/", ".", "~")) else model
        result = ToolResult(name, values=_values(report), launch=index if model else None)
        _add_settings(result, report)
        completed, asked = report.completed, report.num_prompts or 0
        if completed is not None and (unanswered := max(report.failed or 0, asked - completed)):
            result.with_status(
                "crash", f"{unanswered} of {completed + unanswered} requests were not answered"
            )
        yield result


def _add_settings(result: ToolResult, report: _Report) -> None:
    """Add the report's settings to the result, as params or as context.

    Settings and metadata come before `duration`, and metadata from the command line is text.
    """
    fields = scalars(report.model_extra)
    leading = set(takewhile(lambda key: key != "duration", fields)) if "duration" in fields else set()
    for key, value in fields.items():
        is_setting = key in _SETTINGS or key in leading or isinstance(value, str)
        # `vllm bench sweep` appends its settings, and every measure but a few counts has a fraction.
        may_be_setting = is_setting or isinstance(value, int)
        if may_be_setting and value is not None and not _NO_SETTING.fullmatch(key):
            holder = result.params if is_setting and not _CONTEXT.search(key) else result.context
            holder[key] = "inf" if value == float("inf") else value
    if report.num_prompts is not None:
        result.params["num_prompts"] = report.num_prompts


def _values(report: _Report) -> list[MetricValue]:
    values = [
        MetricValue("output_rate", report.output_throughput, "tokens/s", "higher"),
        MetricValue("token_rate", report.tokens_per_second, "tokens/s", "higher"),
        MetricValue("request_rate", report.request_throughput, "requests/s", "higher"),
        MetricValue("request_rate", report.requests_per_second, "requests/s", "higher"),
        MetricValue("token_rate", report.total_token_throughput, "tokens/s", "higher"),
        MetricValue("latency_mean", report.avg_latency, "s", iterations=report.latencies),
        *(
            MetricValue(f"latency_p{percent}", time, "s")
            for percent, time in sorted(report.percentiles.items())
        ),
    ]
    for key, time in (report.model_extra or {}).items():
        if isinstance(time, int | float) and (found := _LATENCY.fullmatch(key)):
            values.append(MetricValue(f"{found[2]}_{found[1]}", time, "ms"))
    return [value for value in values if value.number is not None]


FORMAT = tool_format("vllm-json", _REPORTS.are_in, _find, one_model=True)
