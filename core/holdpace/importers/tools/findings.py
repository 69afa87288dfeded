"""What a tool's reader finds, and the rules that make a run of it, which are the same for every tool."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple, Self

from holdpace.errors import HoldpaceError
from holdpace.importers.source import Format, Source
from holdpace.params import Params, canonical, params_key
from holdpace.schema import Better, Run, Status
from holdpace.text import CONTROL_CHARACTER, one_line, strip_colours


class Value(NamedTuple):
    """One metric of one launch. A `number` of None was not printed."""

    name: str
    number: float | None
    unit: str
    better: Better = "lower"
    iterations: list[float] | None = None


@dataclass
class Finding:
    """One result as the tool printed it. The first of `values` is the headline, which alone is gated."""

    name: str | None
    params: Params = field(default_factory=dict)
    values: list[Value] = field(default_factory=list)
    # Repeats of a case are iterations within one launch, and samples across launches. None says that the
    # output does not show whether a repeat is the same case at all.
    launch: Hashable = None
    # Facts that vary from file to file, such as a build. They become params only to tell two findings apart.
    context: Params = field(default_factory=dict)
    # Where the model lay. It tells `a/model.onnx` from `b/model.onnx`, if nothing else does.
    path: str | None = None
    status: Status = "ok"
    message: str | None = None

    def ended(self, status: Status, message: str) -> Self:
        self.status, self.message = status, one_line(message, 400)
        return self


def tool_format(
    name: str,
    recognise: Callable[[Source], object],
    find: Callable[[Source], Iterable[Finding]],
    *,
    one_model: bool = False,
    zero_is_real: bool = False,
) -> Format:
    """A tool of `one_model` measures one thing a launch, which the user may name."""

    def read(source: Source) -> Iterator[Run]:
        findings, distinct = [], set()
        for finding in find(source):
            finding.name = finding.name and _clean(finding.name)
            finding.params = _in_one_spelling(finding.params)
            findings.append(finding)
            distinct.add((finding.name, *finding.params.values()))
            source.limits.require("max_results", len(distinct), "results", "results in a run")
        if one_model:
            _apply_name(findings, source.name)
        for finding in findings:
            _require_measurement(finding, zero_is_real)
        cases = _cases(findings)
        if cases:
            yield source.run({"results": [_result(repeats) for repeats in cases]})

    return Format(name, lambda source: bool(recognise(source)), read)


def ask_direction(what: str) -> HoldpaceError:
    return HoldpaceError(
        f"the file does not say which way is better for {one_line(what, 100)!r}: "
        "give --better higher or --better lower"
    )


def _apply_name(findings: list[Finding], name: str | None) -> None:
    several = len({finding.name for finding in findings}) > 1
    for finding in findings:
        if name and several and finding.name:
            finding.params["model"] = finding.name
        finding.name = name or finding.name
        if not finding.name:
            raise HoldpaceError("the output does not say what was measured: give --name")


def _require_measurement(finding: Finding, zero_is_real: bool) -> None:
    if finding.status != "ok":
        return
    if not finding.values or finding.values[0].number is None:
        finding.ended("crash", "the output ends before its result")
        return
    name, number = finding.values[0].name, finding.values[0].number
    if not math.isfinite(number) or (number <= 0 and not zero_is_real):
        finding.ended("crash", f"nothing was measured: {name} is {number:g}")


def _cases(findings: list[Finding]) -> list[list[Finding]]:
    """The findings of each case, once those that only look alike have been told apart."""
    for alike in _grouped(findings):
        _tell_apart(alike, [finding.context for finding in alike])
    for alike in _grouped(findings):
        _tell_apart(alike, [{"path": finding.path} for finding in alike])
    for alike in _grouped(findings):
        for index, finding in enumerate([each for each in alike if each.launch is None][1:], 2):
            finding.params = finding.params | {"occurrence": index}
    return _grouped(findings)


def _tell_apart(alike: list[Finding], facts: list[Params]) -> None:
    for key in {key for own in facts for key in own}:
        if len({own.get(key) for own in facts}) > 1:
            for finding, own in zip(alike, facts, strict=True):
                finding.params = finding.params | _in_one_spelling({key: own.get(key)})


def _in_one_spelling(params: Params) -> Params:
    """A command line's `"8"` is a report's `8`."""
    return {
        _clean(key): canonical(_clean(value)) if isinstance(value, str) else value
        for key, value in params.items()
    }


def _grouped(findings: list[Finding]) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.name, params_key(finding.params)].append(finding)
    return list(groups.values())


def _result(repeats: list[Finding]) -> dict[str, Any]:
    first = repeats[0]
    case = {"benchmark": first.name, "params": dict(sorted(first.params.items()))}
    good = [finding for finding in repeats if finding.status == "ok"]
    failure = next((finding for finding in repeats if finding.status not in ("ok", "skipped")), None)
    if failure or not good:
        return case | {"status": (failure or first).status, "message": (failure or first).message}
    return case | {"message": good[0].message, "metrics": list(_metrics(good))}


def _metrics(repeats: list[Finding]) -> Iterator[dict[str, Any]]:
    """Only those that every repeat has, so that each has a sample for every launch."""
    by_launch: dict[str, dict[Hashable, list[Value]]] = defaultdict(lambda: defaultdict(list))
    counts = Counter[tuple[str, str]]()
    for finding in repeats:
        for value in {value.name: value for value in finding.values}.values():
            if value.number is not None and math.isfinite(value.number):
                by_launch[value.name][finding.launch].append(value)
                counts[value.name, value.unit] += 1
    for index, value in enumerate({value.name: value for value in repeats[0].values}.values()):
        if counts[value.name, value.unit] == len(repeats):
            launches = list(by_launch[value.name].values())
            samples = [median(each.number or 0.0 for each in launch) for launch in launches]
            iterations = [
                [number for each in launch for number in each.iterations or [each.number or 0.0]]
                for launch in launches
            ]
            yield {
                "name": _clean(value.name),
                "unit": _clean(value.unit),
                "better": value.better,
                "gated": index == 0,
                "samples": samples,
                "iterations": iterations if any(len(launch) > 1 for launch in iterations) else None,
            }
        elif index == 0:
            raise HoldpaceError(
                f"the repeats of {one_line(repeats[0].name or '', 100)!r} do not all have "
                f"{one_line(value.name, 60)!r} in the same unit"
            )


def _clean(text: str) -> str:
    """Names that look the same are the same."""
    return unicodedata.normalize(
        "NFC", CONTROL_CHARACTER.sub(" ", strip_colours(text)).replace("\u00a0", " ")
    ).strip()
