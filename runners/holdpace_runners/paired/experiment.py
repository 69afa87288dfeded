"""A paired run: a few pairs for every case, then more for the undecided ones while there is time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdpace.comparison import Comparison, Row, compare
from holdpace.comparison.commits import RuleChoice
from holdpace.comparison.table import case_of
from holdpace.schema import Case, CaseKey, Measurement, Result, Rule
from holdpace.statistics import MIN_PAIRS
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.measuring.new_run import new_run
from holdpace_runners.measuring.samplers import Samplers
from holdpace_runners.measuring.samplers.base import SideName, group_by
from holdpace_runners.paired.definitions import CasePlanner
from holdpace_runners.paired.outside_installs import require_no_shared_program
from holdpace_runners.paired.pairs import PairedCase, take_pair
from holdpace_runners.paired.sides import Side
from holdpace_runners.suite.cases import SuiteCase

# As a gain, which is the logarithm of a ratio: about 20% slower.
_MUCH_WORSE = -0.18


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
        self.stopping, self._samplers = stopping, Samplers()
        self._base, self._head, self._chosen = base, head, chosen
        self._cases: list[PairedCase] = []
        self.run = new_run(head.suite, device, head.revision)
        self.run.environment, self.run.max_pairs = head.environment, stopping.max_pairs
        self.run.base_commit, self.run.rules = base.revision.commit, base.suite.rules
        if base.environment != head.environment:
            self.run.base_environment = base.environment

    def add_rule(self, rule: Rule) -> None:
        self.run.rules = [*self.run.rules, rule]

    def measure(self, progress: PairProgress) -> None:
        """Take pairs and fill in `run`, also when interrupted.

        Every case gets one pair, whatever the budget. Launches that failed do not count against it.
        """
        try:
            self._plan_cases()
            deadline = time.monotonic() + self.stopping.budget_seconds
            waiting = self._cases
            for number in range(1, self.stopping.max_pairs + 1):
                done = 0
                for group in group_by(waiting, lambda paired: paired.group_key(self._samplers)):
                    if number > 1 and time.monotonic() > deadline:
                        return
                    progress(group[0].case, done, len(waiting), number)
                    deadline += take_pair(group, self._samplers, number)
                    done += len(group)
                waiting = [paired for paired in waiting if paired.can_take_pairs]
                if waiting and number >= MIN_PAIRS:
                    undecided = undecided_cases(self.comparison_of_speed())
                    waiting = [each for each in waiting if each.case.key in undecided or each.head_is_suspect]
        finally:
            self._samplers.close()
            self._collect_results()

    def comparison(self) -> Comparison:
        """Judge the chosen cases alone. The run lists the whole suite, so a service sees the rest missing."""
        return self._compare(self.run.results)

    def comparison_of_speed(self) -> Comparison:
        """Judge the pairs so far that have one definition, also those of flaky and of dropped cases."""
        measured = (paired for paired in self._cases if paired.pairs_taken and not paired.plan.obstacle)
        return self._compare([paired.result() for paired in measured])

    def _compare(self, results: list[Result]) -> Comparison:
        chosen = {case.key for case in self._chosen}
        listed = [case for case in self.run.cases or () if case.key in chosen]
        run = self.run.model_copy(update={"cases": listed, "results": results})
        return compare([], run, rule=self.stopping.rule)

    def _plan_cases(self) -> None:
        if self._base.revision.commit != self._head.revision.commit:
            for case in self._chosen:
                require_no_shared_program(case)
        planner = CasePlanner(self._base, self._head, required={case.key for case in self.run.cases or ()})
        failures: dict[SideName, Measurement | None] = {
            "base": self._base.setup_failure,
            "head": self._head.setup_failure,
        }
        self._cases = [PairedCase(planner.plan(case.key), failures, self._samplers) for case in self._chosen]

    def _collect_results(self) -> None:
        """Fill in the run. A case in doubt is sent as skipped, so `missing`, unless it regressed anyway."""
        rows = [row for row in self.comparison_of_speed().rows if row.gated]
        regressed = {case_of(row) for row in rows if row.outcome == "regressed"}
        cleared = {case_of(row) for row in rows} - {case_of(row) for row in rows if _may_be_worse(row)}
        listed = {case.key: case for case in self.run.cases or ()}
        self.run.results = []
        for paired in self._cases:
            if not paired.pairs_taken:
                # Interrupted before its turn. Even if the head drops it, it has not been cleared.
                listed.setdefault(paired.case.key, _identity(paired.case))
                continue
            result = paired.result()
            if result.key not in regressed and (doubt := paired.doubt(result)):
                result = _without_head(result, doubt)
                listed.setdefault(result.key, _identity(result))
            elif paired.plan.dropped and result.key in cleared:
                result = _without_head(result, "not in the head's suite")
            self.run.results.append(result)
        self.run.cases = list(listed.values())


def _may_be_worse(row: Row) -> bool:
    is_much_worse = row.outcome == "unsure" and (row.gain or 0) < _MUCH_WORSE
    return row.remeasure or is_much_worse or row.outcome in ("broken", "regressed", "missing", "incomparable")


def _identity(case: Case) -> Case:
    return Case(benchmark=case.benchmark, params=case.params)


def _without_head(result: Result, reason: str) -> Result:
    """The result with its head skipped. The base and the head's log stay."""
    return result.model_copy(update={"status": "skipped", "message": reason, "metrics": []})


def undecided_cases(comparison: Comparison) -> set[CaseKey]:
    """The cases with a row that asks to be measured again."""
    return {case_of(row) for row in comparison.rows if row.remeasure}


def cases_of_both(base: Side, head: Side) -> list[SuiteCase]:
    """The head's cases, and then those that only the base has."""
    in_head = {case.key for case in head.suite.cases}
    return [*head.suite.cases, *(case for case in base.suite.cases if case.key not in in_head)]
