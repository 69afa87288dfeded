"""Reading the output of MIVisionX's `anntest`, alone or under the headings of its test scripts."""

from collections.abc import Iterator

from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools.printed import failure_in, first_match, log_matches, seconds, sections
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format

_HEADING = pattern(r"^(\S.{0,1000}?) - Batch size:? (\d{1,9})$")
_LOADED = pattern(r"^OK: loaded \d++ kernels from (?:lib)?vx_nn")
_INITIALISED = pattern(r"^OK: graph initialization with \S++ took (.*)")
_FIRST = pattern(r"^OK: vxProcessGraph\(\) took ([^(\n]*+)\(1st iteration")
_AVERAGE = pattern(r"^OK: vxProcessGraph\(\) took ([^(\n]*+)\(average over")
_SUCCESS = pattern(r"^OK: successful")
_RUNVX = pattern(r"^runvx|csv,HEADER")
_ERROR = pattern(r"^ERROR:")


def _find(source: Source) -> Iterator[ToolResult]:
    for lines in sections(source.lines, _HEADING, _LOADED, _INITIALISED, _FIRST, _AVERAGE):
        result = ToolResult("anntest")
        if heading := first_match(lines, _HEADING):
            result = ToolResult(heading[0][1], {"batch": int(heading[0][2])}, launch=heading[1].number)
        success = first_match(lines, _SUCCESS)
        own = [line for line in lines if not success or line.number < success[1].number]
        if not success or first_match(own, _ERROR):
            yield result.with_status(*failure_in(own, "the output ends without 'OK: successful'"))
        else:
            result.values = list(_times(own))
            yield result


def _times(lines: list[LogLine]) -> Iterator[MetricValue]:
    for name, wanted in (("latency", _AVERAGE), ("first_iteration", _FIRST), ("load_time", _INITIALISED)):
        found = first_match(lines, wanted)
        yield MetricValue(name, seconds(found[0][1], found[1]) if found else None, "s")


def _recognise(source: Source) -> bool:
    # runvx can load the same kernels.
    return log_matches(source, _INITIALISED, _FIRST, _AVERAGE) or (
        log_matches(source, _LOADED) and not log_matches(source, _RUNVX)
    )


FORMAT = tool_format("mivisionx-anntest", _recognise, _find, one_model=True)
