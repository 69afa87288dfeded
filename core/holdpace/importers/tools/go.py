"""Reading the output of `go test -bench`, plain or with `-json`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from holdpace.importers.directions import direction
from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tools.crashes import crash_in
from holdpace.importers.tools.printed import NUMBER, error_in, failure_in, log_matches, number
from holdpace.importers.tools.results import MetricValue, ToolResult, tool_format, unknown_direction_error
from holdpace.params import Params
from holdpace.schema import Better
from holdpace.units import base_unit

_NAME = r"(?-i:Benchmark(?![a-z])|BENCHMARK|benchmark(?!ing\b|s\b))\S*+"
_NAMED = pattern(rf"^({_NAME})\s*+(.*)")
_NUMBERS = pattern(rf"^\d[\d,]*+\s++({NUMBER}\s++[^\s\d].*)")
_RESULT = pattern(rf"^{_NAME}[ \t]++\d[\d,]*+[ \t]++{NUMBER}[ \t]++\S*?/")
_SETTING = pattern(r"^(goos|goarch|pkg|cpu): *+(.++)")
_UNIT = pattern(r"^Unit (\S++) .{0,200}?\bbetter=(higher|lower)")
_OUTCOME = pattern(rf"^(?:{_NAME}[ \t]++)?--- (FAIL|SKIP): ({_NAME})")
_END = pattern(r"^(PASS$|ok(?=\s++\S++\s++[\d(])|FAIL(?=\s++\S))\s*+(\S*+)")
_HEADER = pattern(r"^goos: \w++$")
_LOGGED = re.compile(r"\S+\.go:\d+: ")
_MARKS = (_RESULT, _HEADER, _OUTCOME)
_KNOWN = {
    "ns/op": ("time", "ns/op"),
    "mb/s": ("bandwidth", "MB/s"),
    "b/op": ("memory", "B/op"),
    "allocs/op": ("allocations", "allocs/op"),
}


def _find(source: Source) -> Iterator[ToolResult]:
    if not log_matches(source, *_MARKS):
        source = _unwrap_events(source)
    directions: dict[str, Better] = {}
    for unit, better in _UNIT.findall(source.log):
        directions[unit] = "higher" if better.lower() == "higher" else "lower"
    package = _Package(0, directions, source.better)
    for line, following in zip_longest(source.lines, source.lines[1:]):
        if line.text == "PASS" and following and _END.match(following.text):
            # That line names the package.
            continue
        end = _END.match(line.text)
        restarts = _HEADER.match(line.text) and package.results
        if end or restarts:
            yield from package.close(end)
            package = _Package(line.number, directions, source.better)
        if not end:
            package.add(line)
            source.limits.require("max_results", len(package.names), "results", "results in a run")
    yield from package.close(None)


def _unwrap_events(source: Source) -> Source:
    """The plain output that `go test -json` wraps in events. Those of several packages may be mixed."""
    packages: dict[str, list[str]] = {}
    for _, event in source.documents:
        if isinstance(event, dict) and "Action" in event and "Output" in event:
            packages.setdefault(str(event.get("Package")), []).append(str(event["Output"]))
    return replace(source, data="".join(map("".join, packages.values())).encode(errors="replace"))


class _Package:
    """The output of one test binary, which is one launch."""

    def __init__(self, launch: int, directions: dict[str, Better], given: Better | None) -> None:
        self.results: list[ToolResult] = []
        self.names: set[str] = set()
        self._launch, self._directions, self._default_direction = launch, directions, given
        self._settings: Params = {}
        self._other_lines: list[LogLine] = []
        # What a benchmark prints comes between its name and its numbers.
        self._running: str | None = None
        # A failure or a skip, whose reason may be on the next line.
        self._awaiting_message: ToolResult | None = None

    def add(self, line: LogLine) -> None:
        text, awaiting_message = line.text, self._awaiting_message
        self._awaiting_message = None
        if setting := _SETTING.match(text):
            self._settings[setting[1].lower()] = setting[2]
        elif outcome := _OUTCOME.match(text):
            self._add_outcome(outcome[2], outcome[1].upper() == "FAIL")
        elif awaiting_message and _LOGGED.match(text):
            awaiting_message.with_status(awaiting_message.status, text)
        else:
            if named := _NAMED.match(text):
                self._running, text = named[1], named[2]
            if self._running and (numbers := _NUMBERS.match(text)):
                self._add_result(self._running).values = self._values(numbers[1].split(), line)
                self._running = None
            elif named and re.fullmatch(r"\d[\d.\s]*+", text):
                raise line.error("the result is cut off")
            else:
                self._other_lines.append(line)

    def close(self, end: re.Match[str] | None) -> list[ToolResult]:
        """The package's results, with a failure if it ended badly.

        `end` is its closing line, if it has one.
        """
        failed = end is not None and end[1].upper() == "FAIL"
        if end and "pkg" not in self._settings:
            for result in self.results:
                result.context["pkg"] = end[2]
            if failed:
                self._settings["pkg"] = end[2]
        unfinished = end is None and "goos" in self._settings
        # Go prints a name before it measures, so a cut shows. People often leave out the last lines.
        if (
            unfinished
            and self.results
            and not self._running
            and not error_in(line for line in self._other_lines if not _LOGGED.match(line.text))
        ):
            warn("the output of go test ends without PASS, and may not be whole")
            self.results, unfinished = [replace(each, cut_short="likely") for each in self.results], False
        elif not (end or unfinished or crash_in(self._other_lines)):
            self.results = [replace(each, cut_short="possibly") for each in self.results]
        if (failed or unfinished) and (self._running or all(each.status != "crash" for each in self.results)):
            ending = "the package failed" if failed else "the output ends without PASS or FAIL"
            status, message = failure_in(self._other_lines, ending)
            if end and "build failed" in end.string:
                status = "compile_error"
            self._add_result(self._running or str(self._settings.get("pkg", "go test"))).with_status(
                status, message
            )
        # A benchmark also fails when one below it does.
        failures = {each.name for each in self.results if each.status == "crash"}
        parents = {str(name).rpartition("/")[0] for name in failures}
        return [each for each in self.results if not (each.status == "crash" and each.name in parents)]

    def _add_result(self, name: str) -> ToolResult:
        context = dict(self._settings)
        params = {"pkg": context.pop("pkg")} if "pkg" in context else {}
        self.results.append(ToolResult(name, params, [], self._launch, context))
        self.names.add(name)
        return self.results[-1]

    def _add_outcome(self, name: str, failed: bool) -> None:
        self._running = None
        result = self._add_result(name)
        self._awaiting_message = (
            result.with_status("crash", "failed") if failed else result.with_status("skipped", "skipped")
        )

    def _values(self, words: list[str], line: LogLine) -> list[MetricValue]:
        """The metrics on a result line. A custom one is left out if nothing says which way is better."""
        if len(words) % 2:
            raise line.error("expected pairs of a value and a unit")
        values = []
        for text, written in zip(words[::2], words[1::2], strict=True):
            name, unit = _KNOWN.get(written.lower(), (written, written))
            # By convention a unit may start with what it measures, as in p99-ns/op.
            by_unit = direction(name, base_unit(unit.rpartition("-")[2])[0])
            if better := self._directions.get(unit) or by_unit or self._default_direction:
                values.append(MetricValue(name, number(text, line), unit, better))
        if not values:
            raise unknown_direction_error(words[1])
        if all(value.name != "time" for value in values):
            # Without ns/op, nothing says which of them matters.
            return [value._replace(gated=True) for value in values]
        return sorted(values, key=lambda value: value.name != "time")


def _recognise(source: Source) -> bool:
    return log_matches(source, *_MARKS) or (
        b"Action" in source.data and log_matches(_unwrap_events(source), *_MARKS)
    )


FORMAT = tool_format("go-bench", _recognise, _find, zero_is_real=True)
