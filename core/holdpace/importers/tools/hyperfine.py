"""hyperfine's `--export-json`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import Number, Objects, Repetitions, has_mean, lists, scalars
from holdpace.importers.tools.findings import Finding, Value, tool_format


class _Command(BaseModel):
    command: str
    mean: Number
    times: Repetitions = []
    exit_codes: list[int | None] = []
    parameters: dict[str, Any] | None = None


class _Report(BaseModel):
    results: list[_Command]


_REPORTS = Objects(_Report, lambda item: lists(item, "results", "command"))


def _find(source: Source) -> Iterator[Finding]:
    """Each of hyperfine's runs is a process, and so a sample."""
    for launch, report in enumerate(_REPORTS.read(source)):
        # One command given twice differs in something that the file does not show, such as --prepare.
        seen = Counter[str]()
        for result in report.results:
            params = scalars(result.parameters)
            seen[key := f"{result.command} {params}"] += 1
            params |= {"occurrence": seen[key]} if seen[key] > 1 else {}
            if bad := [code for code in result.exit_codes if code != 0]:
                ending = "a signal" if bad[0] is None else f"exit status {bad[0]}"
                message = f"{len(bad)} of {len(result.exit_codes)} runs failed, the first with {ending}"
                yield Finding(result.command, params, launch=launch).ended("crash", message)
                continue
            times = result.times if has_mean(result.times, result.mean) else [result.mean]
            source.limits.require("max_values", len(times), "times", "values in a metric")
            for index, time in enumerate(times):
                yield Finding(result.command, params, [Value("wall_time", time, "s")], (launch, index))


FORMAT = tool_format("hyperfine-json", _REPORTS.are_in, _find, zero_is_real=True)
