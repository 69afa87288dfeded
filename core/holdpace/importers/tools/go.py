"""`go test -bench`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from holdpace.importers.directions import direction
from holdpace.importers.logs import Line, pattern
from holdpace.importers.notices import warn
from holdpace.importers.source import Source
from holdpace.importers.tools.findings import Finding, Value, ask_direction, tool_format
from holdpace.importers.tools.printed import NUMBER, error_in, failure_in, number, shows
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


def _find(source: Source) -> Iterator[Finding]:
    if not shows(source, *_MARKS):
        source = _printed(source)
    directions: dict[str, Better] = {}
    for unit, better in _UNIT.findall(source.log):
        directions[unit] = "higher" if better.lower() == "higher" else "lower"
    package = _Package(0, directions, source.better)
    for line, following in zip_longest(source.lines, source.lines[1:]):
        if line.text == "PASS" and following and _END.match(following.text):
            # That line names the package.
            continue
        end, restarts = _END.match(line.text), _HEADER.match(line.text) and package.findings
        if end or restarts:
            yield from package.close(end)
            package = _Package(line.number, directions, source.better)
        if not end:
            package.add(line)
            source.limits.require("max_results", len(package.names), "results", "results in a run")
    yield from package.close(None)


def _printed(source: Source) -> Source:
    """What `go test -json` wraps in events. Those of several packages may be mixed."""
    packages: dict[str, list[str]] = {}
    for _, event in source.documents:
        if isinstance(event, dict) and "Action" in event and "Output" in event:
            packages.setdefault(str(event.get("Package")), []).append(str(event["Output"]))
    return replace(source, data="".join(map("".join, packages.values())).encode(errors="replace"))


class _Package:
    """The output of one test binary, which is one launch."""

    def __init__(self, launch: int, directions: dict[str, Better], given: Better | None) -> None:
        self.findings: list[Finding] = []
        self.names: set[str] = set()
        self._launch, self._directions, self._given = launch, directions, given
        self._settings: Params = {}
        self._other_lines: list[Line] = []
        # What a benchmark prints comes between its name and its numbers.
        self._running: str | None = None
        self._explained: Finding | None = None

    def add(self, line: Line) -> None:
        text, explained, self._explained = line.text, self._explained, None
        if setting := _SETTING.match(text):
            self._settings[setting[1].lower()] = setting[2]
        elif outcome := _OUTCOME.match(text):
            self._add_outcome(outcome[2], outcome[1].upper() == "FAIL")
        elif explained and _LOGGED.match(text):
            explained.ended(explained.status, text)
        else:
            if named := _NAMED.match(text):
                self._running, text = named[1], named[2]
            if self._running and (numbers := _NUMBERS.match(text)):
                self._new(self._running).values = self._values(numbers[1].split(), line)
                self._running = None
            elif named and re.fullmatch(r"\d[\d.\s]*+", text):
                raise line.error("the result is cut off")
            else:
                self._other_lines.append(line)

    def close(self, end: re.Match[str] | None) -> list[Finding]:
        failed = end is not None and end[1].upper() == "FAIL"
        if end and "pkg" not in self._settings:
            for finding in self.findings:
                finding.context["pkg"] = end[2]
            if failed:
                self._settings["pkg"] = end[2]
        unfinished = end is None and "goos" in self._settings
        # Go prints a name before it measures, so a cut shows. People often leave out the last lines.
        if (
            unfinished
            and self.findings
            and not self._running
            and not error_in(line for line in self._other_lines if not _LOGGED.match(line.text))
        ):
            warn("the output of go test ends without PASS, and may not be whole")
            unfinished = False
        if (failed or unfinished) and (
            self._running or all(each.status != "crash" for each in self.findings)
        ):
            ending = "the package failed" if failed else "the output ends without PASS or FAIL"
            status, message = failure_in(self._other_lines, ending)
            if end and "build failed" in end.string:
                status = "compile_error"
            self._new(self._running or str(self._settings.get("pkg", "go test"))).ended(status, message)
        # A benchmark also fails when one below it does.
        failures = {each.name for each in self.findings if each.status == "crash"}
        parents = {str(name).rpartition("/")[0] for name in failures}
        return [each for each in self.findings if not (each.status == "crash" and each.name in parents)]

    def _new(self, name: str) -> Finding:
        context = dict(self._settings)
        params = {"pkg": context.pop("pkg")} if "pkg" in context else {}
        self.findings.append(Finding(name, params, [], self._launch, context))
        self.names.add(name)
        return self.findings[-1]

    def _add_outcome(self, name: str, failed: bool) -> None:
        self._running = None
        self._explained = self._new(name).ended(*(("crash", "failed") if failed else ("skipped", "skipped")))

    def _values(self, words: list[str], line: Line) -> list[Value]:
        """A metric of the benchmark's own is left out if nothing says which way is better."""
        if len(words) % 2:
            raise line.error("expected pairs of a value and a unit")
        values = []
        for text, written in zip(words[::2], words[1::2], strict=True):
            name, unit = _KNOWN.get(written.lower(), (written, written))
            # By convention a unit may start with what it measures, as in p99-ns/op.
            by_unit = direction(name, base_unit(unit.rpartition("-")[2])[0])
            if better := self._directions.get(unit) or by_unit or self._given:
                values.append(Value(name, number(text, line), unit, better))
        if not values:
            raise ask_direction(words[1])
        return sorted(values, key=lambda value: value.name != "time")


def _recognise(source: Source) -> bool:
    return shows(source, *_MARKS) or (b"Action" in source.data and shows(_printed(source), *_MARKS))


FORMAT = tool_format("go-bench", _recognise, _find, zero_is_real=True)
