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
from holdpace_runners.paired.interleave import SideName
from holdpace_runners.paired.pairs import PairedCase
from holdpace_runners.paired.sides import Side
from holdpace_runners.suite.cases import SuiteCase


@dataclass(frozen=True)
class Effort:
    max_pairs: int
    budget_seconds: float
    rule: RuleChoice = "auto"


# Told the case that is next, its place among those of this round, their number, and the round.
Progress = Callable[[SuiteCase, int, int, int], object]


class Experiment:
    def __init__(
        self, base: Side, head: Side, chosen: Sequence[SuiteCase], device: DeviceInfo, effort: Effort
    ) -> None:
        sides: dict[SideName, Side] = {"base": base, "head": head}
        own = {name: {case.key: case for case in side.suite.cases} for name, side in sides.items()}
        unbuilt = {name: side.unbuilt for name, side in sides.items()}
        self._effort = effort
        self._cases = {
            case.key: PairedCase(
                {name: cases[case.key] for name, cases in own.items() if case.key in cases}, unbuilt
            )
            for case in chosen
        }
        self.run = new_run(head.suite, device, head.revision)
        self.run.environment, self.run.max_pairs = head.environment, effort.max_pairs
        self.run.base_commit, self.run.rules = base.revision.commit, base.suite.rules
        if base.environment != head.environment:
            self.run.base_environment = base.environment

    def add_rule(self, rule: Rule) -> None:
        self.run.rules = [*self.run.rules, rule]

    def measure(self, progress: Progress) -> None:
        """Fills in `run`, also when it is interrupted. Every case gets one pair, whatever the budget."""
        deadline = time.monotonic() + self._effort.budget_seconds
        waiting = list(self._cases.values())
        try:
            for number in range(1, self._effort.max_pairs + 1):
                for index, paired in enumerate(waiting):
                    if number > 1 and time.monotonic() > deadline:
                        return
                    progress(paired.case, index, len(waiting), number)
                    paired.take_pair()
                waiting = [paired for paired in waiting if paired.is_whole]
                if number >= MIN_PAIRS:
                    self._collect()
                    undecided = undecided_cases(self.comparison())
                    waiting = [paired for paired in waiting if paired.case.key in undecided]
        finally:
            self._collect()

    def comparison(self) -> Comparison:
        """Of the chosen cases alone. The run lists the whole suite, so a service sees the rest missing."""
        listed: list[Case] = [case for case in self.run.cases or () if case.key in self._cases]
        return compare([], self.run.model_copy(update={"cases": listed}), rule=self._effort.rule)

    def _collect(self) -> None:
        self.run.results = [paired.result() for paired in self._cases.values() if paired.attempts]


def undecided_cases(comparison: Comparison) -> set[CaseKey]:
    return {case_of(row) for row in comparison.rows if row.remeasure}


def cases_of_both(base: Side, head: Side) -> list[SuiteCase]:
    heads = {case.key for case in head.suite.cases}
    return [*head.suite.cases, *(case for case in base.suite.cases if case.key not in heads)]
