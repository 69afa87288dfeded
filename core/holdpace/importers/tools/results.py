"""The results that a tool's importer finds, and the rules, shared by all tools, that make a run of them."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from holdpace.errors import HoldpaceError
from holdpace.importers.long_names import fitted
from holdpace.importers.source import Format, Source
from holdpace.importers.tools.crashes import crash_in
from holdpace.limits import Limits
from holdpace.params import Params, canonical, params_key
from holdpace.schema import Better, Run, Status
from holdpace.statistics.robust import median
from holdpace.text import CONTROL_CHARACTER, one_line, strip_colours


class MetricValue(NamedTuple):
    """One metric of one launch. A `number` of None was not printed. `gated` gates it beside the headline."""

    name: str
    number: float | None
    unit: str
    better: Better = "lower"
    iterations: list[float] | None = None
    gated: bool = False
    rounding: float | None = None


@dataclass
class ToolResult:
    """One result as the tool printed it. The first of `values` is the headline, which is always gated."""

    name: str | None
    params: Params = field(default_factory=dict)
    values: list[MetricValue] = field(default_factory=list)
    # Repeats of a case are iterations within one launch, and samples across launches. None says that the
    # output does not show whether a repeat is the same case at all.
    launch: Hashable = None
    # Facts that vary from file to file, such as a build. They become params only to tell two results apart.
    context: Params = field(default_factory=dict)
    # The model's path. It tells `a/model.onnx` from `b/model.onnx`, if nothing else does.
    path: str | None = None
    status: Status = "ok"
    message: str | None = None
    # The card that it was measured on, as `gpu`, and the like. It becomes the run's environment.
    environment: dict[str, str] = field(default_factory=dict)
    # Settings that are not in `params`, and must still be the base's for the two to be compared.
    definition: str | None = None
    # That its failure may be the measurement's, and so does not pass as the base's too.
    unmeasured: bool | None = None
    # That its launch lacks the tool's closing line, and no failure explains it. That is `likely` a cut if
    # the launch has the tool's first lines, which results that were picked out of a log would not.
    cut_short: Literal["likely", "possibly"] | None = None

    def with_status(self, status: Status, message: str) -> Self:
        """Give the result a status other than ok, with its message, and return it."""
        self.status, self.message = status, one_line(message, 400)
        return self


def tool_format(
    name: str,
    recognise: Callable[[Source], object],
    find: Callable[[Source], Iterable[ToolResult]],
    *,
    one_model: bool = False,
    zero_is_real: bool = False,
) -> Format:
    """A tool's format, from functions that recognise its output and find its results.

    `one_model` says that the tool measures one thing a launch, which `--name` may name. Unless
    `zero_is_real`, a gated value of zero or less means that nothing was measured.
    """

    def read(source: Source) -> Iterator[Run]:
        results, distinct = [], set()
        for result in find(source):
            result.name = fitted(_clean(result.name), source.limits) if result.name else result.name
            result.params = _fitted_params(_canonical_params(result.params), source.limits)
            results.append(result)
            distinct.add((result.name, *result.params.values()))
            source.limits.require("max_results", len(distinct), "results", "results in a run")
        if one_model:
            _apply_name(results, source.name)
        for result in results:
            _require_measurement(result, zero_is_real)
        if not (_has_failure(results) or source.is_json) and (crash := crash_in(source.lines)):
            results.append(ToolResult(source.name or name).with_status(*crash))
        cases = _cases(results)
        if cases:
            merged = [_merged_result(repeats) for repeats in cases]
            cuts = {result.cut_short for result in results}
            cut = next((each for each in ("likely", "possibly") if each in cuts), None)
            yield source.run({"results": merged, "environment": _environment(cases), "cut_short": cut})

    return Format(name, lambda source: bool(recognise(source)), read)


def unknown_direction_error(what: str) -> HoldpaceError:
    """The error that asks the user for `--better`."""
    return HoldpaceError(
        f"the file does not say which way is better for {one_line(what, 100)!r}: "
        "give --better higher or --better lower"
    )


def _has_failure(results: list[ToolResult]) -> bool:
    return any(result.status not in ("ok", "skipped") for result in results)


def _apply_name(results: list[ToolResult], name: str | None) -> None:
    """Apply `--name`. If the output has several models, their own names become the param `model`."""
    several = len({result.name for result in results}) > 1
    for result in results:
        if name and several and result.name:
            result.params["model"] = result.name
        result.name = name or result.name
        if not result.name:
            raise HoldpaceError("the output does not say what was measured: give --name")


def _require_measurement(result: ToolResult, zero_is_real: bool) -> None:
    """Mark a result as crashed if its headline is missing, or a gated value cannot be a measurement."""
    if result.status != "ok":
        return
    if not result.values or result.values[0].number is None:
        result.with_status("crash", "the output ends before its result")
        return
    for name, number, *_ in (result.values[0], *(each for each in result.values if each.gated)):
        if number is not None and (not math.isfinite(number) or (number <= 0 and not zero_is_real)):
            result.with_status("crash", f"nothing was measured: {name} is {number:g}")
            return


def _environment(cases: list[list[ToolResult]]) -> dict[str, str]:
    """What the results say of their environment. Several cards are listed in the order of their cases."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for repeats in sorted(cases, key=lambda each: (each[0].name or "", params_key(each[0].params))):
        for result in repeats:
            for key, value in result.environment.items():
                values[key][_clean(value)] = None
    return {key: ", ".join(distinct) for key, distinct in sorted(values.items())}


def _cases(results: list[ToolResult]) -> list[list[ToolResult]]:
    """The results of each case, once those that only look alike have been told apart."""
    for alike in _grouped(results):
        _tell_apart(alike, [result.context for result in alike])
    for alike in _grouped(results):
        _tell_apart(alike, [{"path": result.path} for result in alike])
    for alike in _grouped(results):
        of_unknown_launch = [each for each in alike if each.launch is None]
        for index, result in enumerate(of_unknown_launch[1:], 2):
            result.params = result.params | {"occurrence": index}
    for alike in _grouped(results):
        # A launch that failed early names no card, and still fails its case.
        if len({result.environment.get("gpu") for result in alike} - {None}) > 1:
            _tell_apart(alike, [{"gpu": result.environment.get("gpu")} for result in alike])
    return _grouped(results)


def _tell_apart(alike: list[ToolResult], facts: list[Params]) -> None:
    """Turn each fact on which these results differ into a param."""
    for key in {key for own in facts for key in own}:
        if len({own.get(key) for own in facts}) > 1:
            for result, own in zip(alike, facts, strict=True):
                result.params = result.params | _canonical_params({key: own.get(key)})


def _canonical_params(params: Params) -> Params:
    """The params in one spelling, so that a command line's `"8"` is a report's `8`."""
    return {
        _clean(key): canonical(_clean(value)) if isinstance(value, str) else value
        for key, value in params.items()
    }


def _fitted_params(params: Params, limits: Limits) -> Params:
    return {key: fitted(value, limits) if isinstance(value, str) else value for key, value in params.items()}


def _grouped(results: list[ToolResult]) -> list[list[ToolResult]]:
    groups = defaultdict(list)
    for result in results:
        groups[result.name, params_key(result.params)].append(result)
    return list(groups.values())


def _merged_result(repeats: list[ToolResult]) -> dict[str, Any]:
    """One result of a run from all repeats of its case. If any repeat failed, so does the result."""
    first = repeats[0]
    case = {"benchmark": first.name, "params": dict(sorted(first.params.items()))}
    good = [result for result in repeats if result.status == "ok"]
    failure = next((result for result in repeats if result.status not in ("ok", "skipped")), None)
    if failure or not good:
        shown = failure or first
        return case | {"status": shown.status, "message": shown.message, "unmeasured": shown.unmeasured}
    definitions = "; ".join(sorted({result.definition for result in good if result.definition}))
    case["definition"] = one_line(definitions, 1000) or None
    return case | {"message": good[0].message, "metrics": list(_metrics(good))}


def _metrics(repeats: list[ToolResult]) -> Iterator[dict[str, Any]]:
    """The metrics of a case: only those that every repeat has, so that each has a sample for every launch."""
    by_launch: dict[str, dict[Hashable, list[MetricValue]]] = defaultdict(lambda: defaultdict(list))
    counts = Counter[tuple[str, str]]()
    for result in repeats:
        for value in {value.name: value for value in result.values}.values():
            if value.number is not None and math.isfinite(value.number):
                by_launch[value.name][result.launch].append(value)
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
                "gated": index == 0 or value.gated,
                "samples": samples,
                "rounding": max(each.rounding or 0 for launch in launches for each in launch) or None,
                "iterations": iterations if any(len(launch) > 1 for launch in iterations) else None,
            }
        elif index == 0 or (value.gated and value.number is not None):
            raise HoldpaceError(
                f"the repeats of {one_line(repeats[0].name or '', 100)!r} do not all have "
                f"{one_line(value.name, 60)!r} in the same unit"
            )


def _clean(text: str) -> str:
    """A name without colours, control characters and hard spaces, so that names that look alike are equal."""
    return unicodedata.normalize(
        "NFC", CONTROL_CHARACTER.sub(" ", strip_colours(text)).replace("\u00a0", " ")
    ).strip()
