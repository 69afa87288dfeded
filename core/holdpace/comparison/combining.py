"""Several runs of one commit on one testbed (shards and re-runs), as one side of a comparison."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from holdpace.schema import Better, Case, CaseKey, Metric, Result, Run


@dataclass(frozen=True)
class Value:
    """One metric of one side: a median for each look, and the blocks of each launch."""

    looks: list[float]
    launches: list[list[float]]
    unit: str
    better: Better
    gated: bool
    max_looks: int
    max_pairs: int
    disturbed: str | None

    @property
    def value(self) -> float:
        return median(self.looks)


@dataclass
class Looks:
    """The results of one case that count: the first, and as many more as that first run allowed."""

    first_run: Run
    results: list[Result] = field(default_factory=list)

    @property
    def deciding(self) -> Result:
        """A case that failed in any look has failed."""
        return next((result for result in self.results if result.failed), self.results[0])

    def values(self) -> dict[str, Value]:
        """By metric. A case that is not ok has none."""
        if self.deciding.status != "ok":
            return {}
        by_name: dict[str, list[Metric]] = defaultdict(list)
        for result in self.results:
            for metric in result.metrics:
                by_name[metric.name].append(metric)
        return {name: self._value_of(metrics) for name, metrics in by_name.items()}

    def _value_of(self, metrics: list[Metric]) -> Value:
        first = metrics[0]
        alike = [metric for metric in metrics if (metric.unit, metric.better) == (first.unit, first.better)]
        launches = [
            (metric.iterations[index] if metric.iterations else None) or [sample]
            for metric in alike
            for index, sample in enumerate(metric.samples)
        ]
        conditions = (each for result in self.results for each in result.conditions or ())
        return Value(
            looks=[median(metric.samples) for metric in alike],
            launches=launches,
            unit=first.unit,
            better=first.better,
            gated=first.gated,
            max_looks=self.first_run.max_looks,
            # A sender that does not say is taken to have fixed the number of pairs beforehand.
            max_pairs=self.first_run.max_pairs or len(launches),
            disturbed=next((each.disturbed for each in conditions if each.disturbed), None),
        )


@dataclass
class Side:
    looks: dict[CaseKey, Looks] = field(default_factory=dict)
    declared: dict[CaseKey, Case] | None = None
    uncounted_results: int = 0

    @property
    def measured(self) -> bool:
        return any(looks.deciding.status != "skipped" for looks in self.looks.values())

    def lists(self, key: CaseKey) -> bool | None:
        """Whether the side's `cases` has this case. None if it gave no such list."""
        return None if self.declared is None else key in self.declared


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
                side.looks[result.key] = Looks(run, [result])
            elif result.status == "skipped":
                continue
            elif len(looks.results) < looks.first_run.max_looks:
                looks.results.append(result)
            else:
                side.uncounted_results += 1
    return side


def unpair(run: Run) -> Run:
    """The base's half of a paired run."""
    results = [
        Result(benchmark=result.benchmark, params=result.params, **dict(result.base))
        for result in run.results
        if result.base
    ]
    environment = run.environment if run.base_environment is None else run.base_environment
    own = {"commit": run.base_commit, "environment": environment, "results": results, "cases": None}
    return run.model_copy(update=own)


def median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    # Halved first: the sum of two finite values can overflow.
    return low if low == high else low / 2 + high / 2
