"""Combining several runs of one commit on one testbed (shards and re-runs) into one side of a comparison."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat

import numpy as np

from holdpace.comparison.environments import Environment
from holdpace.comparison.left_out import left_out_by
from holdpace.comparison.looks import DISTURBED, FAILED, SKIPPED, SOUND, counted_looks, median_looks
from holdpace.comparison.outputs import with_speed_of_changed_outputs
from holdpace.schema import Better, Case, CaseKey, LeftOut, Measurement, Metric, Result, Run
from holdpace.statistics.robust import median

# The fields of a paired result that its base lacks.
_ONLY_OF_HEAD = dict.fromkeys(
    Result.model_fields.keys() - Measurement.model_fields.keys() - Case.model_fields.keys()
)


@dataclass(slots=True)
class MetricLooks:
    """One metric of one case on one side, over all the looks that count."""

    value: float
    """The commit's value, which is that of one of the looks."""
    looks: list[float]
    """The median sample of each look, in the order of arrival, also beyond `max_looks`."""
    metrics: list[Metric]
    """Each look as it was uploaded."""
    unit: str
    better: Better
    gated: bool
    max_looks: int
    max_pairs: int
    disturbed: str | None
    """What disturbed the device, if anything did."""

    @property
    def launches(self) -> list[list[float]]:
        """The blocks of each launch. A launch without iterations has its sample as its only block."""
        launches: list[list[float]] = []
        for metric in self.metrics:
            iterations, samples = metric.iterations, metric.samples
            if iterations and all(iterations):
                launches += iterations
            else:
                launches += [
                    blocks or [sample]
                    for sample, blocks in zip(samples, iterations or repeat([]), strict=False)
                ]
        return launches


@dataclass(slots=True)
class CaseLooks:
    """One case on one side, over all the looks that count."""

    result: Result
    """The first look that counts. It is a failure only if no look worked."""
    results: list[Result]
    """Every look that ran, counted or not, in the order of arrival."""
    environment: Environment
    metrics: dict[str, MetricLooks]
    """By name, from the looks that worked."""
    failure: Result | None = field(init=False)
    """The first look that failed."""
    has_retries: bool = field(init=False)
    """Whether a look worked only after a launch had failed."""
    has_printed_failures: bool = field(init=False)
    """Whether some of a command's several benchmarks failed in any look."""

    def __post_init__(self) -> None:
        self.failure, self.has_retries, self.has_printed_failures = None, False, False
        for result in self.results:
            if result.status != "ok" and self.failure is None:
                self.failure = result
            if result.failed_launches and not result.failed:
                self.has_retries = True
            if result.failures:
                self.has_printed_failures = True

    @property
    def is_repeated(self) -> bool:
        """Whether more than one launch gave values."""
        return any(len(metric.launches) > 1 for metric in self.metrics.values())


@dataclass(frozen=True)
class CommitResults:
    """One side of a comparison: all that was measured of one commit on one testbed."""

    cases: dict[CaseKey, CaseLooks]
    declared: dict[CaseKey, Case] | None
    """The cases that the runs say their suite has. None if no run gave that list."""
    extra_results: int
    """How many results arrived after their case had had all the looks that its sender offered."""
    left_out: Mapping[CaseKey, LeftOut] = field(default_factory=dict)
    """The cases that were not due."""

    @property
    def measured(self) -> bool:
        """Whether any case ran, even if it failed."""
        return any(case.result.status != "skipped" for case in self.cases.values())

    @cached_property
    def is_measured_again(self) -> bool:
        """Whether each of its cases that ran has had a second look."""
        return all(len(case.results) != 1 for case in self.cases.values())

    def declares(self, key: CaseKey) -> bool | None:
        """Whether the side's suite has this case. None if that is not known."""
        return None if self.declared is None else key in self.declared


def combine(runs: Sequence[Run]) -> CommitResults:
    """Combine the runs of one commit on one platform, given oldest first."""
    looks = [(result.key, run, result) for run in runs for result in run.results]
    ran: dict[CaseKey, list[Result]] = defaultdict(list)
    for key, _, result in looks:
        if result.status != "skipped":
            ran[key].append(result)
    counted, extra = _counted_results(runs, looks)
    cases = {key: _case_looks(first_run, results, ran[key]) for key, (first_run, results) in counted.items()}
    if len(looks) > len(cases):
        _choose_values(
            [metric for case in cases.values() for metric in case.metrics.values() if metric.looks[1:]]
        )
    return CommitResults(cases, declared_cases(runs), extra, left_out_by(runs))


def declared_cases(runs: Sequence[Run]) -> dict[CaseKey, Case] | None:
    """The cases that runs say their suite has. None if no run gives that list."""
    lists = [run.cases for run in runs if run.cases is not None]
    return {case.key: case for listed in lists for case in listed} if lists else None


def _counted_results(
    runs: Sequence[Run], looks: list[tuple[CaseKey, Run, Result]]
) -> tuple[dict[CaseKey, tuple[Run, list[Result]]], int]:
    """Each case's results that may count, with the run of the first; and how many nobody had offered."""
    numbers: dict[CaseKey, int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key, _, _ in looks], np.intp)
    if len(numbers) == len(looks):
        return {key: (run, [result]) for key, run, result in looks}, 0

    precedence = np.array([_precedence(result) for _, _, result in looks])
    # Pairs are read in order up to their own limit, so a later upload may finish an earlier one.
    offered = np.array([sys.maxsize if run.max_pairs else run.max_looks for _, run, _ in looks])
    arrival = np.arange(len(looks))
    _, within_offer = counted_looks(groups, arrival, precedence, offered)
    _, eligible = counted_looks(groups, arrival, precedence, np.full(len(looks), sys.maxsize))
    # The rules read looks in order and stop at their limit, but would take any further pairs as planned.
    counted = within_offer if any(run.paired for run in runs) else eligible
    by_case: dict[CaseKey, tuple[Run, list[Result]]] = {}
    for index in counted.tolist():
        key, run, result = looks[index]
        by_case.setdefault(key, (run, []))[1].append(result)
    return by_case, len(eligible) - len(within_offer)


def _precedence(result: Result) -> int:
    """How a result ranks as a source of values: a failure has none, and a disturbed one is unsure."""
    if result.status == "skipped":
        return SKIPPED
    if result.failed:
        return FAILED
    return DISTURBED if _disturbance(result) else SOUND


def _disturbance(result: Result) -> str | None:
    for each in result.conditions or ():
        if each.disturbed:
            return each.disturbed
    return None


def _case_looks(first_run: Run, results: list[Result], ran: list[Result]) -> CaseLooks:
    by_name: dict[str, MetricLooks] = {}
    max_looks, max_pairs, disturbed = first_run.max_looks, first_run.max_pairs, None
    for result in results:
        if result.status != "ok":
            return CaseLooks(result, ran, first_run.environment, {})
        if result.conditions and not disturbed:
            disturbed = _disturbance(result)
        for metric in result.metrics:
            name, samples = metric.name, metric.samples
            # A sender that does not say is taken to have fixed the number of pairs beforehand.
            value, pairs = median(samples), max_pairs or len(samples)
            if earlier := by_name.get(name):
                earlier.looks.append(value)
                earlier.metrics.append(metric)
                earlier.max_pairs = max_pairs or earlier.max_pairs + pairs
            else:
                # Its value is the first look's until `_choose_values` has seen it.
                by_name[name] = MetricLooks(
                    value, [value], [metric], metric.unit, metric.better, metric.gated, max_looks, pairs, None
                )
    if disturbed or len(results) > 1:
        for looks in by_name.values():
            looks.unit, looks.disturbed = _unit_of(looks.metrics), disturbed
    return CaseLooks(results[0], ran, first_run.environment, by_name)


def _unit_of(metrics: list[Metric]) -> str:
    """The looks' unit. If they disagree, a text that equals no unit, which makes the row incomparable."""
    return " then ".join(unit for unit, _ in dict.fromkeys((each.unit, each.better) for each in metrics))


def _choose_values(metrics: list[MetricLooks]) -> None:
    """Set the value of each of these metrics to that of its median look."""
    if not metrics:
        return
    looks = [metric.looks[: metric.max_looks] for metric in metrics]
    groups = np.repeat(np.arange(len(looks)), [len(own) for own in looks])
    values = np.concatenate(looks)
    for metric, value in zip(metrics, values[median_looks(groups, values)].tolist(), strict=True):
        metric.value = value


def split_pairs(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Split paired runs into runs of the base and runs of the head, whose samples still line up."""
    runs = list(map(with_speed_of_changed_outputs, runs))
    results = [result for run in runs for result in run.results]
    # The cases in which half a pair gives way to whole ones. Mostly there is no half.
    whole = (
        set() if all(map(_is_whole_pair, results)) else {each.key for each in filter(_is_whole_pair, results)}
    )
    bases, heads = [], []
    for run in runs:
        kept, own = [], []
        for each in run.results:
            counts = not whole or _is_whole_pair(each) or each.key not in whole
            if counts or each.failed:
                kept.append(each)
                if each.base and (counts or each.base.status != "ok"):
                    own.append(each.model_copy(update=vars(each.base) | _ONLY_OF_HEAD))
        environment = run.environment if run.base_environment is None else run.base_environment
        of_the_base = {"commit": run.base_commit, "environment": environment, "results": own, "cases": None}
        bases.append(run.model_copy(update=of_the_base))
        heads.append(run.model_copy(update={"results": kept}))
    return bases, heads


def _is_whole_pair(result: Result) -> bool:
    return result.base is not None and result.status == result.base.status == "ok"
