"""`cargo bench`, with libtest's harness or Criterion's. One log may hold both."""

import re
from collections.abc import Iterator

from holdpace.importers.directions import direction
from holdpace.importers.logs import Line, pattern
from holdpace.importers.source import Source
from holdpace.importers.tools.findings import Finding, Value, tool_format
from holdpace.importers.tools.printed import NUMBER, failure_in, file_name, number, seconds, shows
from holdpace.units import base_unit

_TARGET = pattern(r"^Running (?:unittests )?(\S++\.rs|\(?\S{0,300}target[/\\]\S++)")
_COUNT = pattern(r"^running \d++ tests?$")
_SUMMARY = pattern(r"^test result: ")
_TEST = pattern(r"^test (.{1,2000}?) \.\.\.(.*)")
_BENCH = pattern(rf"bench: *+({NUMBER}) (\S{{1,40}}+) \(\+/- [^)\n]{{0,40}}+\)(?: = ({NUMBER}) MB/s)?")
_STARTED = pattern(r"^Benchmarking (.{1,2000}?): Warming up")
_ESTIMATE = pattern(r"(?<![^\s])time: ++\[(?![-+\u2212]|[\d.,]++%)([^\]\n]{0,200}+)(\]?)")
_ANY_ESTIMATE = pattern(r"time: ++\[[\d.,]++ \w{1,3} [\d.,]++ \w{1,3} ")
_THROUGHPUT = pattern(r"^thrpt: ++\[\S++ \S++ (\S++) ([KMGT]?)(elem|i?B|b)/s ")
_CARGO_ERROR = pattern(r"^error: (?:bench failed|could not compile|process didn't exit successfully)")


def _find(source: Source) -> Iterator[Finding]:
    """Beside Criterion's results, the tests that libtest ignores are only unit tests."""
    with_ignored = not _is_criterion(source)
    failed = False
    for target, lines in _targets(source.lines):
        for finding in (*_libtest(lines, target, with_ignored), *_criterion(lines)):
            finding.context = {"target": target}
            failed |= finding.status not in ("ok", "skipped")
            yield finding
    if not failed and (error := _CARGO_ERROR.search(source.log)):
        status, message = failure_in(source.lines, "cargo failed")
        yield Finding("cargo bench").ended("compile_error" if "compile" in error[0] else status, message)


def _targets(lines: list[Line]) -> list[tuple[str | None, list[Line]]]:
    targets: list[tuple[str | None, list[Line]]] = [(None, [])]
    for line in lines:
        if found := _TARGET.match(line.text):
            program = file_name(line.text.split()[-1].strip("()"))
            targets.append((re.sub(r"-[0-9a-f]{16}(\.exe)?$", "", program) or found[1], []))
        else:
            targets[-1][1].append(line)
    return targets


def _libtest(lines: list[Line], target: str | None, with_ignored: bool) -> Iterator[Finding]:
    """What a benchmark prints comes between its name and its outcome."""
    running: Finding | None = None
    unfinished = False
    for line in lines:
        text = line.text
        if _COUNT.match(text) or _SUMMARY.match(text):
            unfinished = not _SUMMARY.match(text)
        elif test := _TEST.match(text):
            if running:
                yield running.ended("crash", "it printed no result")
            running, text = Finding(test[1].strip()), test[2].strip()
        if running is None:
            continue
        if bench := _BENCH.search(text):
            running.values = list(_bench_values(bench, line))
            yield running
        elif text.upper() == "FAILED":
            yield running.ended("crash", "the benchmark failed")
        elif text.lower().startswith("ignored") and with_ignored:
            yield running.ended("skipped", text)
        elif not re.match(r"(?i)ok\b|ignored", text):
            continue
        running = None
    if running or unfinished:
        yield (running or Finding(target or "cargo bench")).ended(*failure_in(lines, "the output is cut off"))


def _bench_values(bench: re.Match[str], line: Line) -> Iterator[Value]:
    unit = bench[2].lower()
    yield Value(
        "time", number(bench[1], line, commas_group=True), unit, direction("", base_unit(unit)[0]) or "lower"
    )
    if bench[3]:
        yield Value("bandwidth", number(bench[3], line, commas_group=True), "MB/s", "higher")


def _criterion(lines: list[Line]) -> Iterator[Finding]:
    started: str | None = None
    since = 0
    for index, line in enumerate(lines):
        if found := _STARTED.match(line.text):
            if started:
                yield Finding(started).ended(*failure_in(lines[since:index], "it printed no result"))
            started, since = found[1], index
        elif estimate := _ESTIMATE.search(line.text):
            words = estimate[1].split()
            # A long name stands on the line before.
            name = line.text[: estimate.start()].strip() or started or (index and lines[index - 1].text)
            if len(words) != 6 or not estimate[2] or not name:
                raise line.error("expected a name and three times")
            time = Value("time", seconds(" ".join(words[2:4]), line), "s")
            yield Finding(name, values=[time, *_throughput(lines[index + 1 : index + 2])])
            started = None
    if started:
        yield Finding(started).ended(*failure_in(lines[since:], "the output is cut off"))


def _throughput(lines: list[Line]) -> Iterator[Value]:
    for line in lines:
        if found := _THROUGHPUT.match(line.text):
            rate, prefix, things = number(found[1], line), found[2].upper(), found[3]
            if things.endswith("B"):
                yield Value("rate", rate, f"{prefix}{things}/s", "higher")
            else:
                yield Value("rate", rate * 1000 ** ["", *"KMGT"].index(prefix), f"{things}/s", "higher")


def _is_criterion(source: Source) -> bool:
    return shows(source, _STARTED, _ANY_ESTIMATE)


def _is_libtest(source: Source) -> bool:
    return shows(source, _BENCH, _SUMMARY, _COUNT, _CARGO_ERROR) and not _is_criterion(source)


FORMATS = [
    tool_format("cargo-bench", _is_libtest, _find, zero_is_real=True),
    tool_format("criterion-text", _is_criterion, _find, zero_is_real=True),
]
