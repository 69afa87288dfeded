"""Reading the output of libtest, the harness that `cargo bench` comes with."""

import re
from collections.abc import Iterator

from holdpace.importers.directions import direction
from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.tools.printed import NUMBER, failure_in, number
from holdpace.importers.tools.results import MetricValue, ToolResult, unknown_direction_error
from holdpace.schema import Better
from holdpace.units import base_unit

_COUNT = pattern(r"^running (\d{1,9}) tests?$")
_SUMMARY = pattern(r"^test result: ")
_TEST = pattern(r"^test (.{1,2000}?)[ \t]\.\.\.(.*)")
_BENCH = pattern(rf"bench:[ \t]*+({NUMBER}) (\S{{1,40}}+) \(\+/- [^)\n]{{0,40}}+\)(?: = ({NUMBER}) MB/s)?")
MARKS = (_BENCH, _SUMMARY, _COUNT)


def find(lines: list[LogLine], target: str | None, better: Better | None) -> Iterator[ToolResult]:
    """The results in one target's lines. What a benchmark prints comes between its name and its outcome."""
    running: ToolResult | None = None
    tests_left = 0
    for line in lines:
        text = line.text
        if count := _COUNT.match(text):
            tests_left = int(count[1])
        elif _SUMMARY.match(text):
            tests_left = 0
        elif test := _TEST.match(text):
            if running:
                yield running.with_status("crash", "it printed no result")
            running, text = ToolResult(test[1].strip()), test[2].strip()
            tests_left -= 1
        if running is None:
            continue
        if bench := _BENCH.search(text):
            running.values = list(_values(bench, line, better))
            yield running
        elif text.upper() == "FAILED":
            yield running.with_status("crash", "the benchmark failed")
        elif text.lower().startswith("ignored"):
            yield running.with_status("skipped", text)
        elif not re.match(r"(?i)ok\b", text):
            continue
        running = None
    if running or tests_left > 0:
        yield (running or ToolResult(target or "cargo bench")).with_status(
            *failure_in(lines, "the output is cut off")
        )


def _values(bench: re.Match[str], line: LogLine, given: Better | None) -> Iterator[MetricValue]:
    """The metrics on a `bench:` line. Other harnesses print this form too, with units of their own."""
    is_cost = bench[2].lower().endswith("/iter")
    unit = bench[2].lower() if is_cost and bench[2].lower().removesuffix("/iter").endswith("s") else bench[2]
    better = "lower" if is_cost else direction("", base_unit(unit)[0]) or given
    if better is None:
        raise unknown_direction_error(unit)
    name = "rate" if unit.endswith("/s") else "time"
    yield MetricValue(name, number(bench[1], line, commas_group=True), unit, better)
    if bench[3]:
        yield MetricValue("bandwidth", number(bench[3], line, commas_group=True), "MB/s", "higher")
