"""Several runs of one commit on one testbed (shards and re-runs), as one side of a comparison."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from holdpace.schema import Better, Case, CaseKey, Metric, Result, Run


@dataclass(frozen=True)
class Value:
    value: float
    unit: str
    better: Better
    gated: bool


@dataclass
class Looks:
    """The results of one case that count: the first, and as many more as that first run allowed."""

    allowed: int
    results: list[Result] = field(default_factory=list)

    @property
    def deciding(self) -> Result:
        """A case that failed in any look has failed."""
        return next((result for result in self.results if result.failed), self.results[0])

    def values(self) -> dict[str, Value]:
        """The median over the looks of each look's median. A case that is not ok has no values."""
        if self.deciding.status != "ok":
            return {}
        by_name: dict[str, list[Metric]] = defaultdict(list)
        for result in self.results:
            for metric in result.metrics:
                by_name[metric.name].append(metric)
        return {name: _combine_metric(metrics) for name, metrics in by_name.items()}


@dataclass
class Side:
    looks: dict[CaseKey, Looks] = field(default_factory=dict)
    declared: dict[CaseKey, Case] | None = None
    uncounted_results: int = 0

    @property
    def measured(self) -> bool:
        return any(looks.deciding.status != "skipped" for looks in self.looks.values())


def combine(runs: Sequence[Run]) -> Side:
    """Combine runs of equal environment, oldest first."""
    side = Side()
    for run in runs:
        if run.cases is not None:
            side.declared = side.declared or {}
            side.declared.update((case.key, case) for case in run.cases)
        for result in run.results:
            looks = side.looks.get(result.key)
            # A skip measured nothing, so it is no look.
            if looks is None or looks.deciding.status == "skipped":
                side.looks[result.key] = Looks(run.max_looks, [result])
            elif result.status == "skipped":
                continue
            elif len(looks.results) < looks.allowed:
                looks.results.append(result)
            else:
                side.uncounted_results += 1
    return side


def pick_environments(base: Sequence[Run], head: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Keep the runs of one environment a side: the newest that both have, or else each side's newest."""
    bases, heads = _by_environment(base), _by_environment(head)
    for environment in reversed(heads):
        if environment in bases:
            return bases[environment], heads[environment]
    return next(reversed(bases.values()), []), next(reversed(heads.values()), [])


def _by_environment(runs: Iterable[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.environment_key].append(run)
    return groups


def unpair(run: Run) -> Run:
    """The base's half of a paired run."""
    results = [
        Result(benchmark=result.benchmark, params=result.params, **dict(result.base))
        for result in run.results
        if result.base
    ]
    return run.model_copy(update={"commit": run.base_commit, "results": results, "cases": None})


def median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    # Halved first: the sum of two finite values can overflow.
    return low if low == high else low / 2 + high / 2


def _combine_metric(metrics: list[Metric]) -> Value:
    first = metrics[0]
    alike = (metric for metric in metrics if (metric.unit, metric.better) == (first.unit, first.better))
    return Value(median(median(metric.samples) for metric in alike), first.unit, first.better, first.gated)
