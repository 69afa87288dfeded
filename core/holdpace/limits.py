"""The limits on the size of input. They apply to what comes in, never to what is already stored."""

from collections import Counter
from typing import Any

from pydantic import PositiveInt

from holdpace.errors import HoldpaceError, TooLargeError
from holdpace.settings import Settings, variable

# Enough for twelve pairs of samples.
_CONDITIONS_PER_RESULT = 24


class Limits(Settings):
    """The limits, each of which an environment variable such as `HOLDPACE_MAX_RESULTS` changes."""

    max_body_bytes: PositiveInt = 32 << 20
    max_file_bytes: PositiveInt = 256 << 20
    max_results: PositiveInt = 20_000
    max_metrics: PositiveInt = 100
    max_values: PositiveInt = 100_000
    max_name_length: PositiveInt = 1_000
    max_params: PositiveInt = 32
    max_nesting: PositiveInt = 32
    max_message_bytes: PositiveInt = 64 << 10
    # These four are counted per minute.
    max_requests: PositiveInt = 6_000
    max_anonymous_requests: PositiveInt = 3_000
    max_failed_tokens: PositiveInt = 200
    max_failed_sign_ins: PositiveInt = 20

    def require(self, setting: str, count: int, where: str, what: str) -> None:
        """Refuse a `count` past the limit called `setting`. `where` and `what` go into the message."""
        limit = getattr(self, setting)
        if count > limit:
            error = TooLargeError if setting.endswith("_bytes") else HoldpaceError
            raise error(f"{where}: more than the limit of {limit:,} {what} ({variable(setting)})")


def check_run_limits(run: Any, limits: Limits) -> None:
    """Refuse an oversized run while it is still plain JSON, before validation spends time on it.

    Anything of the wrong type is passed over here, for validation to name.
    """
    if not isinstance(run, dict):
        return
    _check_names(run, ("id", "branch", "testbed"), "", limits)
    for field in ("environment", "base_environment"):
        _check_nesting(run.get(field), field, limits)
    for field in ("rules", "head_rules"):
        for index, rule in enumerate(_as_list(run.get(field))):
            if isinstance(rule, dict):
                _check_names(rule, ("match",), f"{field}[{index}].", limits)
    limits.require("max_params", len(_as_list(run.get("parents"))), "parents", "parents")
    for field in ("results", "cases", "left_out"):
        cases = _as_list(run.get(field))
        limits.require("max_results", len(cases), field, f"{field} in a run")
        for index, case in enumerate(cases):
            if isinstance(case, dict):
                _check_case(case, f"{field}[{index}].", limits)
    _check_conditions(_as_list(run.get("results")), limits)


def _check_conditions(results: list[Any], limits: Limits) -> None:
    """Limit a run's device conditions: an empty one takes three bytes to send, and a kilobyte to hold."""
    sides = [side for result in results if isinstance(result, dict) for side in (result, result.get("base"))]
    count = sum(
        len(_as_list(side["conditions"])) for side in sides if isinstance(side, dict) and "conditions" in side
    )
    if count > (most := limits.max_results * _CONDITIONS_PER_RESULT):
        raise HoldpaceError(
            f"results: more than the limit of {most:,} conditions in a run, "
            f"{_CONDITIONS_PER_RESULT} for each of {variable('max_results')}"
        )


def _check_case(case: dict[str, Any], where: str, limits: Limits) -> None:
    # Here and below, a limit is compared first, as wording its place for every case would take longer.
    most = limits.max_name_length
    _check_names(case, ("benchmark",), where, limits)
    if isinstance(params := case.get("params"), dict):
        if len(params) > limits.max_params:
            limits.require("max_params", len(params), f"{where}params", "params in a case")
        for text in (*params, *params.values()):
            if isinstance(text, str) and len(text) > most:
                limits.require("max_name_length", len(text), f"{where}params", "characters in a name")
    _check_metrics(case, where, limits)
    if isinstance(base := case.get("base"), dict):
        _check_metrics(base, f"{where}base.", limits)


def _check_metrics(result: dict[str, Any], where: str, limits: Limits) -> None:
    metrics = _as_list(result.get("metrics"))
    if len(metrics) > limits.max_metrics:
        _check_printed_benchmarks(metrics, f"{where}metrics", limits)
    if isinstance(unread := result.get("unread"), dict):
        limits.require("max_values", len(unread), f"{where}unread", "numbers that were left out")
    if isinstance(failures := result.get("failures"), list):
        limits.require("max_results", len(failures) - 1, f"{where}failures", "benchmarks of one command")
        for index, failure in enumerate(failures):
            if isinstance(failure, dict):
                _check_names(failure, ("name",), f"{where}failures[{index}].", limits)
    for index, metric in enumerate(metrics):
        if isinstance(metric, dict):
            _check_names(metric, ("name", "unit"), f"{where}metrics[{index}].", limits)
            count = len(_as_list(metric.get("samples")))
            if isinstance(iterations := metric.get("iterations"), list):
                count = max(count, sum(len(_as_list(launch)) or 1 for launch in iterations))
            if count > limits.max_values:
                limits.require("max_values", count, f"{where}metrics[{index}]", "values in a metric")


def _check_printed_benchmarks(metrics: list[Any], where: str, limits: Limits) -> None:
    """A command's several benchmarks, with metrics such as `Gemm: real_time`, each have the limit."""
    names = (metric.get("name") if isinstance(metric, dict) else None for metric in metrics)
    sizes = Counter(name.rpartition(": ")[0] if isinstance(name, str) else "" for name in names)
    limits.require("max_metrics", max(sizes.values()), where, "metrics in a result")
    limits.require("max_results", len(sizes.keys() - {""}), where, "benchmarks of one command")


def _check_names(holder: dict[str, Any], fields: tuple[str, ...], where: str, limits: Limits) -> None:
    for field in fields:
        if isinstance(name := holder.get(field), str) and len(name) > limits.max_name_length:
            limits.require("max_name_length", len(name), where + field, "characters in a name")


def _check_nesting(environment: Any, where: str, limits: Limits) -> None:
    level, depth = [environment], 1
    while level := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        limits.require("max_nesting", depth, where, "levels of nesting")
        level = [inner for value in level for inner in (value.values() if isinstance(value, dict) else value)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
