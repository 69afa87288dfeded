"""pytest-benchmark's JSON."""

import math
from collections.abc import Iterator
from statistics import median

from pydantic import BaseModel

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import Number, Objects, Repetitions, has_mean, lists
from holdpace.importers.tools.findings import Finding, Value, tool_format

_MOST_ITERATIONS = 1000


class _Statistics(BaseModel):
    median: Number
    mean: Number
    min: Number | None = None
    data: Repetitions = []


class _Benchmark(BaseModel):
    fullname: str
    stats: _Statistics


class _Report(BaseModel):
    benchmarks: list[_Benchmark]


_REPORTS = Objects(
    _Report,
    lambda item: lists(item, "benchmarks", "fullname") or {"machine_info", "benchmarks"} <= item.keys(),
)


def _find(source: Source) -> Iterator[Finding]:
    for launch, report in enumerate(_REPORTS.read(source)):
        for benchmark in report.benchmarks:
            stats = benchmark.stats
            rounds = stats.data if has_mean(stats.data, stats.mean) else []
            values = [
                Value("time_median", stats.median, "s", iterations=_blocks(rounds)),
                Value("time_mean", stats.mean, "s"),
                Value("time_min", stats.min, "s"),
            ]
            yield Finding(benchmark.fullname, {}, values, launch)


def _blocks(rounds: list[float]) -> list[float]:
    """A quick function has a million rounds, which would make the run too large to upload."""
    size = math.ceil(len(rounds) / _MOST_ITERATIONS) or 1
    return [median(rounds[start : start + size]) for start in range(0, len(rounds), size)]


FORMAT = tool_format("pytest-benchmark-json", _REPORTS.are_in, _find)
