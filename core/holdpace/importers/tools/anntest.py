"""MIVisionX's `anntest`, alone or under the headings of its test scripts."""

from collections.abc import Iterator

from holdpace.importers.logs import Line, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools.findings import Finding, Value, tool_format
from holdpace.importers.tools.printed import failure_in, first, seconds, sections, shows

_HEADING = pattern(r"^(\S.{0,1000}?) - Batch size:? (\d{1,9})$")
_LOADED = pattern(r"^OK: loaded \d++ kernels from (?:lib)?vx_nn")
_INITIALISED = pattern(r"^OK: graph initialization with \S++ took (.*)")
_FIRST = pattern(r"^OK: vxProcessGraph\(\) took ([^(\n]*+)\(1st iteration")
_AVERAGE = pattern(r"^OK: vxProcessGraph\(\) took ([^(\n]*+)\(average over")
_SUCCESS = pattern(r"^OK: successful")
_RUNVX = pattern(r"^runvx|csv,HEADER")
_ERROR = pattern(r"^ERROR:")


def _find(source: Source) -> Iterator[Finding]:
    for lines in sections(source.lines, _HEADING, _LOADED, _INITIALISED, _FIRST, _AVERAGE):
        finding = Finding("anntest")
        if heading := first(lines, _HEADING):
            finding = Finding(heading[0][1], {"batch": int(heading[0][2])}, launch=heading[1].number)
        success = first(lines, _SUCCESS)
        own = [line for line in lines if not success or line.number < success[1].number]
        if not success or first(own, _ERROR):
            yield finding.ended(*failure_in(own, "the output ends without 'OK: successful'"))
        else:
            finding.values = list(_times(own))
            yield finding


def _times(lines: list[Line]) -> Iterator[Value]:
    for name, wanted in (("latency", _AVERAGE), ("first_iteration", _FIRST), ("load_time", _INITIALISED)):
        found = first(lines, wanted)
        yield Value(name, seconds(found[0][1], found[1]) if found else None, "s")


def _recognise(source: Source) -> bool:
    # runvx can load the same kernels.
    return shows(source, _INITIALISED, _FIRST, _AVERAGE) or (
        shows(source, _LOADED) and not shows(source, _RUNVX)
    )


FORMAT = tool_format("mivisionx-anntest", _recognise, _find, one_model=True)
