"""Combining several runs of one commit on one testbed (shards and re-runs) into one side of a comparison."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holdpace.comparison.looks import DISTURBED, FAILED_IN_BASE, SKIPPED, SOUND, counted_looks, median_looks
from holdpace.schema import Better, Case, CaseKey, Metric, Result, Run
from holdpace.statistics.robust import median


@dataclass(slots=True)
class MetricLooks:
    """One metric of one case on one side, over all the looks that count."""

    value: float
    """The commit's value, which is that of one of the looks."""
    looks: list[float]
    """The median sample of each look, in the order of arrival."""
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
        launches = []
        for metric in self.metrics:
            for index, sample in enumerate(metric.samples):
                blocks = metric.iterations[index] if metric.iterations else []
                launches.append(blocks or [sample])
        return launches


@dataclass(slots=True)
class CaseLooks:
    """One case on one side, over all the looks that count."""

    result: Result
    """The first look that failed, or else the first look: a case that failed in any look has failed."""
    metrics: dict[str, MetricLooks]
    """By name. A case that failed or was skipped has none."""


@dataclass(frozen=True)
class CommitResults:
    """One side of a comparison: all that was measured of one commit on one testbed."""

    cases: dict[CaseKey, CaseLooks]
    declared: dict[CaseKey, Case] | None
    """The cases that the runs say their suite has. None if no run gave that list."""
    uncounted_results: int
    """How many results arrived after their case had had all its looks."""

    @property
    def measured(self) -> bool:
        """Whether any case ran, even if it failed."""
        return any(case.result.status != "skipped" for case in self.cases.values())

    def declares(self, key: CaseKey) -> bool | None:
        """Whether the side's suite has this case. None if that is not known."""
        return None if self.declared is None else key in self.declared


def combine(runs: Sequence[Run], *, is_base: bool) -> CommitResults:
    """Combine runs that share an environment, given oldest first."""
    counted, uncounted = _counted_results(runs, is_base)
    cases = {key: _case_looks(first_run, results) for key, (first_run, results) in counted.items()}
    _choose_values(
        [metric for case in cases.values() for metric in case.metrics.values() if metric.looks[1:]]
    )
    lists = [run.cases for run in runs if run.cases is not None]
    declared = {case.key: case for listed in lists for case in listed} if lists else None
    return CommitResults(cases, declared, uncounted)


def _counted_results(
    runs: Sequence[Run], is_base: bool
) -> tuple[dict[CaseKey, tuple[Run, list[Result]]], int]:
    """Each case's results that count, with the run of the first; and how many results came too late."""
    looks = [(result.key, run, result) for run in runs for result in run.results]
    numbers: dict[CaseKey, int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key, _, _ in looks], np.intp)
    if len(numbers) == len(looks):
        return {key: (run, [result]) for key, run, result in looks}, 0

    precedence = np.array([_precedence(result, is_base) for _, _, result in looks])
    # Pairs are read in order up to their own limit, so a later upload may finish an earlier one.
    max_looks = np.array([sys.maxsize if run.max_pairs else run.max_looks for _, run, _ in looks])
    first, counted = counted_looks(groups, np.arange(len(looks)), precedence, max_looks)
    by_case: dict[CaseKey, tuple[Run, list[Result]]] = {}
    for index in counted.tolist():
        key, run, result = looks[index]
        by_case.setdefault(key, (run, []))[1].append(result)
    eligible = int(np.count_nonzero(precedence == precedence[first][groups]))
    return by_case, eligible - len(counted)


def _precedence(result: Result, is_base: bool) -> int:
    """How a result ranks against others of its case.

    A skip measured nothing, and a disturbed device nothing sure. A failure counts in the head, while a base
    that has ever worked is held to that: one bad run of it must not switch off the gate.
    """
    if result.status == "skipped":
        return SKIPPED
    if result.failed:
        return FAILED_IN_BASE if is_base else SOUND
    return DISTURBED if _disturbance(result) else SOUND


def _disturbance(result: Result) -> str | None:
    for each in result.conditions or ():
        if each.disturbed:
            return each.disturbed
    return None


def _case_looks(first_run: Run, results: list[Result]) -> CaseLooks:
    by_name: dict[str, list[Metric]] = {}
    disturbed = None
    for result in results:
        if result.status != "ok":
            return CaseLooks(result, {})
        disturbed = disturbed or _disturbance(result)
        for metric in result.metrics:
            by_name.setdefault(metric.name, []).append(metric)
    return CaseLooks(
        results[0], {name: _metric_looks(metrics, first_run, disturbed) for name, metrics in by_name.items()}
    )


def _metric_looks(metrics: list[Metric], first_run: Run, disturbed: str | None) -> MetricLooks:
    """Gather one metric's looks. Its value is the first look's until `_choose_values` has seen it."""
    first = metrics[0]
    looks, samples = [], 0
    for metric in metrics:
        looks.append(median(metric.samples))
        samples += len(metric.samples)
    unit = first.unit if len(metrics) == 1 else _unit_of(metrics)
    # A sender that does not say is taken to have fixed the number of pairs beforehand.
    max_pairs = first_run.max_pairs or samples
    return MetricLooks(
        looks[0], looks, metrics, unit, first.better, first.gated, first_run.max_looks, max_pairs, disturbed
    )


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
    whole = {result.key for run in runs for result in run.results if _is_whole_pair(result)}
    bases, heads = [], []
    for run in runs:
        kept = [each for each in run.results if each.failed or _is_whole_pair(each) or each.key not in whole]
        own = [
            Result(benchmark=each.benchmark, params=each.params, **dict(each.base))
            for each in kept
            if each.base
        ]
        environment = run.environment if run.base_environment is None else run.base_environment
        of_the_base = {"commit": run.base_commit, "environment": environment, "results": own, "cases": None}
        bases.append(run.model_copy(update=of_the_base))
        heads.append(run.model_copy(update={"results": kept}))
    return bases, heads


def _is_whole_pair(result: Result) -> bool:
    return result.base is not None and result.status == result.base.status == "ok"
