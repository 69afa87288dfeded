"""Bencher Metric Format. It has no units and no directions, but its built-in measures do."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, RootModel

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import Number, Objects
from holdpace.importers.tools.findings import Finding, Value, ask_direction, tool_format
from holdpace.schema import Better

# The first that a benchmark has is its headline.
_BUILT_IN: dict[str, tuple[str, Better]] = {
    "latency": ("ns", "lower"),
    "throughput": ("ops/s", "higher"),
    "build-time": ("s", "lower"),
    "file-size": ("B", "lower"),
}


class _Measure(BaseModel):
    value: Number


class _Report(RootModel[dict[str, dict[str, _Measure]]]):
    pass


def _is_report(item: dict[str, Any]) -> bool:
    return all(isinstance(measures, dict) for measures in item.values()) and any(
        isinstance(measure, dict) and "value" in measure
        for measures in item.values()
        for measure in measures.values()
    )


_REPORTS = Objects(_Report, _is_report)


def _find(source: Source) -> Iterator[Finding]:
    for launch, report in enumerate(_REPORTS.read(source)):
        for benchmark, measures in report.root.items():
            # By name, because the order of a JSON object's keys may differ from run to run.
            ranked = sorted(measures, key=_rank)
            values = [_value(name, measures[name].value, source.better) for name in ranked]
            yield Finding(benchmark, {}, values, launch)


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def _rank(name: str) -> tuple[int, str]:
    return [*_BUILT_IN, _slug(name)].index(_slug(name)), name


def _value(name: str, number: float, given: Better | None) -> Value:
    unit, better = _BUILT_IN.get(_slug(name), ("", given))
    if better is None:
        raise ask_direction(name)
    return Value(name, number, unit, better)


FORMAT = tool_format("bencher-bmf", _REPORTS.are_in, _find, zero_is_real=True)
