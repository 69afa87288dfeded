"""hyperfine's `--export-json`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from holdpace.importers.source import Source
from holdpace.importers.tools.documents import Number, Objects, Repetitions, has_mean, lists, scalars
from holdpace.importers.tools.findings import Finding, Value, tool_format


class _Quantity(BaseModel):
    value: Number
    unit: Literal["second"] = "second"


class _Measurement(BaseModel):
    time_wall_clock: _Quantity
    exit_code: int | None = 0


class _Command(BaseModel):
    """Version 1 has `mean`, `times` and `exit_codes`, and version 2 has `name` and `measurements`."""

    command: str
    name: str | None = None
    mean: Number | None = Field(
        None, validation_alias=AliasChoices("mean", AliasPath("summary", "time_wall_clock", "mean"))
    )
    times: Repetitions = []
    exit_codes: list[int | None] = []
    measurements: list[_Measurement] = []
    parameters: dict[str, Any] | None = None

    def wall_times(self) -> list[float | None]:
        if self.measurements:
            return [each.time_wall_clock.value for each in self.measurements]
        return [*self.times] if self.mean is not None and has_mean(self.times, self.mean) else [self.mean]


class _Report(BaseModel):
    results: list[_Command]


_REPORTS = Objects(_Report, lambda item: lists(item, "results", "command"))


def _find(source: Source) -> Iterator[Finding]:
    """Each of hyperfine's runs is a process, and so a sample."""
    for launch, report in enumerate(_REPORTS.read(source)):
        # One command given twice differs in something that the file does not show, such as --prepare.
        seen = Counter[str]()
        for result in report.results:
            name, given = result.name or result.command, (result.parameters or {}).items()
            params = scalars(
                {key: each.get("value") if isinstance(each, dict) else each for key, each in given}
            )
            seen[key := f"{name} {params}"] += 1
            params |= {"occurrence": seen[key]} if seen[key] > 1 else {}
            codes = result.exit_codes or [each.exit_code for each in result.measurements]
            if bad := [code for code in codes if code != 0]:
                ending = "a signal" if bad[0] is None else f"exit status {bad[0]}"
                message = f"{len(bad)} of {len(codes)} runs failed, the first with {ending}"
                yield Finding(name, params, launch=launch).ended("crash", message)
                continue
            times = result.wall_times()
            source.limits.require("max_values", len(times), "times", "values in a metric")
            for index, time in enumerate(times):
                yield Finding(name, params, [Value("wall_time", time, "s")], (launch, index))


FORMAT = tool_format("hyperfine-json", _REPORTS.are_in, _find, zero_is_real=True)
