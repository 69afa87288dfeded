"""The lines of libtest, the harness that `cargo bench` comes with."""

import re
from collections.abc import Iterator

from holdpace.importers.directions import direction
from holdpace.importers.logs import Line, pattern
from holdpace.importers.tools.findings import Finding, Value, ask_direction
from holdpace.importers.tools.printed import NUMBER, failure_in, number
from holdpace.schema import Better
from holdpace.units import base_unit

_COUNT = pattern(r"^running (\d{1,9}) tests?$")
_SUMMARY = pattern(r"^test result: ")
_TEST = pattern(r"^test (.{1,2000}?)[ \t]\.\.\.(.*)")
_BENCH = pattern(rf"bench:[ \t]*+({NUMBER}) (\S{{1,40}}+) \(\+/- [^)\n]{{0,40}}+\)(?: = ({NUMBER}) MB/s)?")
MARKS = (_BENCH, _SUMMARY, _COUNT)


def find(lines: list[Line], target: str | None, better: Better | None) -> Iterator[Finding]:
    """What a benchmark prints comes between its name and its outcome."""
    running: Finding | None = None
    awaited = 0
    for line in lines:
        text = line.text
        if count := _COUNT.match(text):
            awaited = int(count[1])
        elif _SUMMARY.match(text):
            awaited = 0
        elif test := _TEST.match(text):
            if running:
                yield running.ended("crash", "it printed no result")
            running, text, awaited = Finding(test[1].strip()), test[2].strip(), awaited - 1
        if running is None:
            continue
        if bench := _BENCH.search(text):
            running.values = list(_values(bench, line, better))
            yield running
        elif text.upper() == "FAILED":
            yield running.ended("crash", "the benchmark failed")
        elif text.lower().startswith("ignored"):
            yield running.ended("skipped", text)
        elif not re.match(r"(?i)ok\b", text):
            continue
        running = None
    if running or awaited > 0:
        yield (running or Finding(target or "cargo bench")).ended(*failure_in(lines, "the output is cut off"))


def _values(bench: re.Match[str], line: Line, given: Better | None) -> Iterator[Value]:
    """Other harnesses print this form too, with units of their own."""
    is_cost = bench[2].lower().endswith("/iter")
    unit = bench[2].lower() if is_cost and bench[2][:-5].lower().endswith("s") else bench[2]
    better = "lower" if is_cost else direction("", base_unit(unit)[0]) or given
    if better is None:
        raise ask_direction(unit)
    name = "rate" if unit.endswith("/s") else "time"
    yield Value(name, number(bench[1], line, commas_group=True), unit, better)
    if bench[3]:
        yield Value("bandwidth", number(bench[3], line, commas_group=True), "MB/s", "higher")
