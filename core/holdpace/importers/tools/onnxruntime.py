"""Reading the output of `onnxruntime_perf_test`."""

from collections.abc import Iterator

from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools.printed import failure_in, first_match, log_matches, number, seconds, sections
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format

_CREATED = pattern(r"^Session creation time cost:(.*)")
_FIRST = pattern(r"^First inference time cost:(.*)")
_TOTAL = pattern(r"^Total (?:inference )?time cost:")
_AVERAGE = pattern(r"^Average (?:inference )?time cost(?: total)?:(.*)")
_RATE = pattern(r"^Number of inferences per second:(.*)")
_MEMORY = pattern(r"^Peak working set size: *+(\S++) bytes")
_STATISTIC = pattern(r"^(Min|Max|P\d{2,3}) Latency(?::| is)(.*)")
_FAILED = pattern(r"^Run failed:|terminate called after throwing an instance of '(?:Ort|onnxruntime)::")


def _find(source: Source) -> Iterator[ToolResult]:
    """The results and failures in the log's order, which is all that tells launches apart."""
    since = 0
    for index, line in enumerate(source.lines):
        # A launch that fails prints none of the lines of a result.
        if _FAILED.match(line.text):
            yield from _results(source.lines[since:index])
            yield ToolResult(None).with_status(*failure_in(source.lines[index : index + 2], line.text))
            since = index + 1
    yield from _results(source.lines[since:])


def _results(log: list[LogLine]) -> Iterator[ToolResult]:
    for lines in sections(log, _CREATED, _TOTAL, _AVERAGE):
        if average := first_match(lines, _AVERAGE):
            latency = MetricValue("latency_mean", seconds(average[0][1], average[1]), "s")
            yield ToolResult(None, values=[latency, *_others(lines)])
        else:
            yield ToolResult(None).with_status(*failure_in(lines, "the output ends before its average"))


def _others(lines: list[LogLine]) -> Iterator[MetricValue]:
    if rate := first_match(lines, _RATE):
        yield MetricValue("rate", number(rate[0][1], rate[1]), "inferences/s", "higher")
    for line in lines:
        if found := _STATISTIC.match(line.text):
            name = found[1].lower().replace("p999", "p99.9")
            yield MetricValue(f"latency_{name}", seconds(found[2], line), "s")
    for name, wanted in (("first_iteration", _FIRST), ("load_time", _CREATED)):
        if time := first_match(lines, wanted):
            yield MetricValue(name, seconds(time[0][1], time[1]), "s")
    if memory := first_match(lines, _MEMORY):
        yield MetricValue("peak_memory", number(memory[0][1], memory[1]), "B")


FORMAT = tool_format(
    "onnxruntime-perf-test",
    lambda source: log_matches(source, _CREATED, _AVERAGE, _FAILED),
    _find,
    one_model=True,
)
