"""Reading the output of Criterion, a harness for `cargo bench`."""

from collections.abc import Iterator

from holdpace.importers.logs import LogLine, pattern
from holdpace.importers.tools.printed import failure_in, number, seconds
from holdpace.importers.tools.results import MetricValue, ToolResult
from holdpace.units import base_unit

_STARTED = pattern(r"^Benchmarking (.{1,2000}?): Warming up")
_PROGRESS = pattern(r"^Benchmarking (.{1,2000}?)(?::$|: (?:Warming up|Collecting|Analyzing)|$)")
_ESTIMATE = pattern(r"(?<![^\s])time: ++\[(?![-+\u2212]|[\d.,]++%)([^\]\n]{0,200}+)(\]?)")
_THROUGHPUT = pattern(r"^thrpt: ++\[\S++ ++\S++ ++(\S++) ++([KMGT]?)(elem|i?B|b)/s ")
_LINES_OF_A_FAILURE = 50
_MULTIPLIERS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
MARKS = (_STARTED, pattern(r"time: ++\[[\d.,]++ ++\w{1,20} [\d.,]++ ++\w{1,20} "))


def find(lines: list[LogLine]) -> Iterator[ToolResult]:
    """The results in one target's lines. A benchmark that started and printed none has failed.

    Progress goes to another stream than results, so in a CI log the next start may come first.
    """
    started: dict[str, int] = {}
    for index, line in enumerate(lines):
        if found := _STARTED.match(line.text):
            started[found[1]] = index
        elif estimate := _ESTIMATE.search(line.text):
            words = estimate[1].split()
            name = line.text[: estimate.start()].strip()
            if not name and index > 0:
                # A long name is on the line before.
                name = _name_in(lines[index - 1], started)
            if len(words) != 6 or not estimate[2] or not name:
                raise line.error("expected a name and three times")
            yield ToolResult(
                name, values=[_cost(words[2], words[3], line), *_rate(lines[index + 1 : index + 2])]
            )
            started.pop(name, None)
    for name, index in started.items():
        yield ToolResult(name).with_status(
            *failure_in(lines[index : index + _LINES_OF_A_FAILURE], "it printed no result")
        )


def _name_in(line: LogLine, started: dict[str, int]) -> str:
    if line.text in started:
        return line.text
    progress = _PROGRESS.match(line.text)
    return next(reversed(started), progress[1] if progress else line.text)


def _cost(text: str, unit: str, line: LogLine) -> MetricValue:
    """The estimate as a metric. Whatever Criterion is made to count, such as cycles, less is better."""
    if base_unit(unit.lower())[0] == "s":
        return MetricValue("time", seconds(f"{text} {unit}", line), "s")
    return MetricValue("cost", number(text, line), unit)


def _rate(lines: list[LogLine]) -> Iterator[MetricValue]:
    for line in lines:
        if found := _THROUGHPUT.match(line.text):
            rate, prefix, things = number(found[1], line), found[2].upper(), found[3]
            if things.endswith("B"):
                yield MetricValue("rate", rate, f"{prefix}{things}/s", "higher")
            else:
                yield MetricValue("rate", rate * _MULTIPLIERS[prefix], f"{things}/s", "higher")
