"""A paired run: a few pairs for every case, then more for the undecided ones while there is time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdpace.comparison import Comparison, compare
from holdpace.comparison.commits import RuleChoice
from holdpace.comparison.table import case_of
from holdpace.schema import Case, CaseKey, Rule
from holdpace.statistics import MIN_PAIRS
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.measuring.new_run import new_run
from holdpace_runners.measuring.samplers import Samplers
from holdpace_runners.measuring.samplers.base import SideName, group_by
from holdpace_runners.paired.pairs import PairedCase, take_pair
from holdpace_runners.paired.sides import Side
from holdpace_runners.suite.cases import SuiteCase


@dataclass(frozen=True)
class StoppingRule:
    """When a case gets no more pairs: once `rule` has decided it, after `max_pairs`, or when time is up."""

    max_pairs: int
    budget_seconds: float
    rule: RuleChoice = "auto"


# Called before each group with: its first case, the cases done in this round, all cases of this round, and
# the number of the round, which is that of the pair.
PairProgress = Callable[[SuiteCase, int, int, int], object]


class Experiment:
    """Measures the chosen cases of two sides in pairs, and keeps the results in `run`."""

    def __init__(
        self, base: Side, head: Side, chosen: Sequence[SuiteCase], device: DeviceInfo, stopping: StoppingRule
    ) -> None:
        self._stopping, self._samplers = stopping, Samplers()
        sides: dict[SideName, Side] = {"base": base, "head": head}
        suites = {name: {case.key: case for case in side.suite.cases} for name, side in sides.items()}
        setup_failures = {name: side.setup_failure for name, side in sides.items()}
        self._cases: dict[CaseKey, PairedCase] = {}
        for case in chosen:
            on_each_side = {name: suite[case.key] for name, suite in suites.items() if case.key in suite}
            self._cases[case.key] = PairedCase(on_each_side, setup_failures, self._samplers)
        self.run = new_run(head.suite, device, head.revision)
        self.run.environment, self.run.max_pairs = head.environment, stopping.max_pairs
        self.run.base_commit, self.run.rules = base.revision.commit, base.suite.rules
        if base.environment != head.environment:
            self.run.base_environment = base.environment

    def add_rule(self, rule: Rule) -> None:
        self.run.rules = [*self.run.rules, rule]

    def measure(self, progress: PairProgress) -> None:
        """Take pairs and fill in `run`, also when interrupted. Every case gets one, whatever the budget."""
        deadline = time.monotonic() + self._stopping.budget_seconds
        waiting = list(self._cases.values())
        try:
            for number in range(1, self._stopping.max_pairs + 1):
                done = 0
                for group in group_by(waiting, lambda paired: paired.group_key(self._samplers)):
                    if number > 1 and time.monotonic() > deadline:
                        return
                    progress(group[0].case, done, len(waiting), number)
                    take_pair(group, self._samplers, number)
                    done += len(group)
                waiting = [paired for paired in waiting if paired.both_sides_work]
                if number >= MIN_PAIRS:
                    self._collect_results()
                    undecided = undecided_cases(self.comparison())
                    waiting = [paired for paired in waiting if paired.case.key in undecided]
        finally:
            self._samplers.close()
            self._collect_results()

    def comparison(self) -> Comparison:
        """Judge the chosen cases alone. The run lists the whole suite, so a service sees the rest missing."""
        listed: list[Case] = [case for case in self.run.cases or () if case.key in self._cases]
        return compare([], self.run.model_copy(update={"cases": listed}), rule=self._stopping.rule)

    def _collect_results(self) -> None:
        self.run.results = [paired.result() for paired in self._cases.values() if paired.pairs_taken]


def undecided_cases(comparison: Comparison) -> set[CaseKey]:
    """The cases with a row that asks to be measured again."""
    return {case_of(row) for row in comparison.rows if row.remeasure}


def cases_of_both(base: Side, head: Side) -> list[SuiteCase]:
    """The head's cases, and then those that only the base has."""
    in_head = {case.key for case in head.suite.cases}
    return [*head.suite.cases, *(case for case in base.suite.cases if case.key not in in_head)]
