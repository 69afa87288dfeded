"""Bencher Metric Format. It has no units and no directions, but its built-in measures do."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, RootModel

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import Number, Objects, lists, scalars
from holdpace.importers.tools.findings import Finding, Value, ask_direction, tool_format
from holdpace.params import params_key
from holdpace.schema import Better

# The first that a benchmark has is its headline.
_BUILT_IN: dict[str, tuple[str, Better]] = {
    "latency": ("ns", "lower"),
    "throughput": ("ops/s", "higher"),
    "build-time": ("s", "lower"),
    "file-size": ("B", "lower"),
}


class _Variant(BaseModel):
    parameters: dict[str, Any] | None = None
    measures: dict[str, dict[str, Number | None] | None]


def _as_variants(benchmark: Any) -> Any:
    """Version 0 has no parameters, and gives a benchmark's measures alone."""
    return [{"measures": benchmark}] if isinstance(benchmark, dict) else benchmark


class _Report(RootModel[dict[str, Annotated[list[_Variant], BeforeValidator(_as_variants)]]]):
    pass


def _is_report(item: dict[str, Any]) -> bool:
    return all(isinstance(each, dict | list) for each in item.values()) and any(
        any(isinstance(measure, dict) and "value" in measure for measure in each.values())
        if isinstance(each, dict)
        else lists(item, name, "measures")
        for name, each in item.items()
    )


_REPORTS = Objects(_Report, _is_report)


def _find(source: Source) -> Iterator[Finding]:
    for launch, report in enumerate(_REPORTS.read(source)):
        for benchmark, variants in report.root.items():
            # Variants with the same parameters are one.
            findings: dict[str, Finding] = {}
            for variant in variants:
                params = scalars(variant.parameters)
                finding = findings.setdefault(params_key(params), Finding(benchmark, params, [], launch))
                finding.values += _values(variant, source.better)
            for finding in findings.values():
                # By name, because the order of a JSON object's keys may differ from run to run.
                finding.values.sort(key=lambda value: _rank(value.name))
                yield finding


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def _rank(name: str) -> tuple[int, str]:
    return [*_BUILT_IN, _slug(name)].index(_slug(name)), name


def _values(variant: _Variant, given: Better | None) -> Iterator[Value]:
    for measure, numbers in variant.measures.items():
        unit, better = _BUILT_IN.get(_slug(measure), ("", given))
        for name, number in (numbers or {}).items():
            if better is None:
                raise ask_direction(measure)
            if not name.startswith(("lower_", "upper_")):
                yield Value(measure if name == "value" else f"{measure}_{name}", number, unit, better)


FORMAT = tool_format("bencher-bmf", _REPORTS.are_in, _find, zero_is_real=True)
