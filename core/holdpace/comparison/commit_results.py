"""Several runs of one commit on one testbed (shards and re-runs), as one side of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from holdpace.schema import Better, Case, CaseKey, Metric, Result, Run
from holdpace.statistics.robust import median


@dataclass(slots=True)
class Value:
    """One metric of one side: a median for each look, and the blocks of each launch."""

    looks: list[float]
    metrics: list[Metric]
    unit: str
    better: Better
    gated: bool
    max_looks: int
    max_pairs: int
    disturbed: str | None

    @property
    def value(self) -> float:
        return settled_value(self.looks[: self.max_looks])

    @property
    def launches(self) -> list[list[float]]:
        return [
            (metric.iterations[index] if metric.iterations else None) or [sample]
            for metric in self.metrics
            for index, sample in enumerate(metric.samples)
        ]


class Looks:
    """The results of one case that count: the first, and as many more as that first run allowed."""

    __slots__ = ("deciding", "first_run", "results")

    def __init__(self, first_run: Run, first: Result) -> None:
        self.first_run, self.results, self.deciding = first_run, [first], first

    def add(self, result: Result) -> None:
        """A case that failed in any look has failed."""
        self.results.append(result)
        if result.failed and not self.deciding.failed:
            self.deciding = result

    def values(self) -> dict[str, Value]:
        """By metric. A case that is not ok has none."""
        if self.deciding.status != "ok":
            return {}
        by_name: dict[str, list[Metric]] = {}
        disturbed = None
        for result in self.results:
            disturbed = disturbed or _disturbance(result)
            for metric in result.metrics:
                by_name.setdefault(metric.name, []).append(metric)
        return {name: self._value_of(metrics, disturbed) for name, metrics in by_name.items()}

    def _value_of(self, metrics: list[Metric], disturbed: str | None) -> Value:
        first, run = metrics[0], self.first_run
        looks, samples = [], 0
        for metric in metrics:
            looks.append(median(metric.samples))
            samples += len(metric.samples)
        unit = first.unit if len(metrics) == 1 else _unit_of(metrics)
        # A sender that does not say is taken to have fixed the number of pairs beforehand.
        max_pairs = run.max_pairs or samples
        return Value(looks, metrics, unit, first.better, first.gated, run.max_looks, max_pairs, disturbed)


def _unit_of(metrics: list[Metric]) -> str:
    """Looks that disagree on it equal no other side's, which makes the row incomparable."""
    return " then ".join(unit for unit, _ in dict.fromkeys((each.unit, each.better) for each in metrics))


def _disturbance(result: Result) -> str | None:
    for each in result.conditions or ():
        if each.disturbed:
            return each.disturbed
    return None


@dataclass
class CommitResults:
    looks: dict[CaseKey, Looks] = field(default_factory=dict)
    declared: dict[CaseKey, Case] | None = None
    uncounted_results: int = 0

    @property
    def measured(self) -> bool:
        return any(looks.deciding.status != "skipped" for looks in self.looks.values())

    def lists(self, key: CaseKey) -> bool | None:
        """Whether the side's `cases` has this case. None if it gave no such list."""
        return None if self.declared is None else key in self.declared


def combine(runs: Sequence[Run], *, is_base: bool) -> CommitResults:
    """Combine runs of equal environment, oldest first."""
    side = CommitResults()
    for run in runs:
        if run.cases is not None:
            side.declared = side.declared or {}
            side.declared.update((case.key, case) for case in run.cases)
        for result in run.results:
            looks = side.looks.get(result.key)
            lead = _standing(result, is_base) - _standing(looks.results[0], is_base) if looks else 0
            if looks is None or lead > 0:
                side.looks[result.key] = Looks(run, result)
            elif lead < 0:
                continue
            # Pairs are read in order up to their own limit, so a later upload may finish an earlier one.
            elif len(looks.results) < looks.first_run.max_looks or looks.first_run.max_pairs:
                looks.add(result)
            else:
                side.uncounted_results += 1
    return side


def _standing(result: Result, is_base: bool) -> int:
    """A result of higher standing replaces those before it. No value has a say in that.

    A skip measured nothing, and a disturbed device nothing sure. A failure counts in the head, while a base
    that has ever worked is held to that: one bad run of it must not switch off the gate.
    """
    if result.status == "skipped":
        return 0
    if result.failed:
        return 1 if is_base else 3
    return 2 if _disturbance(result) else 3


def halves(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Paired runs as runs of the base and runs of the head, whose samples still line up."""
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


def settled_value(looks: Sequence[float]) -> float:
    """A commit's value: the median of its looks. Of two, the later, which cleared the first one's spike."""
    if len(looks) == 1:
        return looks[0]
    order = sorted(range(len(looks)), key=looks.__getitem__)
    return looks[max(order[(len(looks) - 1) // 2], order[len(looks) // 2])]
