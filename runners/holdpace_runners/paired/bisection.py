"""Finding the commit behind a slowdown or a new failure."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from holdpace.comparison import Comparison, Row, compare
from holdpace.comparison.table import case_of
from holdpace.errors import HoldpaceError
from holdpace.git import Revision, ask, git, require_revision
from holdpace.schema import CaseKey, Rule
from holdpace_runners.measuring.build import BUILD_FAILED
from holdpace_runners.paired.experiment import Experiment, StoppingRule, cases_of_both
from holdpace_runners.paired.sides import Setting, SuiteError, Workspace
from holdpace_runners.suite.cases import SuiteCase, select

# Compares two commits: on one case or on all, and surely past a least size or at any.
Measure = Callable[[str, str, CaseKey | None, float], Comparison]
Mark = Literal["good", "bad", "skip"]


class BisectionStep(BaseModel):
    commit: str
    mark: Mark
    change: float | None = None
    reason: str | None = None


class Bisection(BaseModel):
    """`culprits` is one commit, or the range that unmeasurable commits leave open, oldest first."""

    culprits: list[str] = []
    # Where the search ended, if measuring them against their parent did not bear it out.
    suspects: list[str] = []
    settled: bool = True
    summary: str
    target: Row | None = None
    confirmation: Row | None = None
    steps: list[BisectionStep] = []


def commit_comparer(
    workspace: Workspace,
    suite_of: Revision,
    only: list[str],
    stopping: StoppingRule,
    carry_out: Callable[[Experiment, list[SuiteCase]], object],
) -> Measure:
    def measure(base_commit: str, head_commit: str, case: CaseKey | None, least: float) -> Comparison:
        revisions = (require_revision(workspace.tree, commit) for commit in (base_commit, head_commit))
        try:
            base, head = (workspace.side(revision, Setting(), suite_of) for revision in revisions)
        except SuiteError:
            # A commit on the way whose suite cannot be read is stepped over, like one that does not build.
            if case is None:
                raise
            return compare([], [])
        cases = cases_of_both(base, head)
        chosen = select(cases, only) if case is None else [each for each in cases if each.key == case]
        experiment = Experiment(base, head, chosen, workspace.device, stopping)
        if least:
            experiment.add_rule(Rule(min_effect=least))
        carry_out(experiment, chosen)
        return experiment.comparison()

    return measure


def bisect(
    tree: Path, good: str, bad: str, measure: Measure, marked: Callable[[BisectionStep, Row], object]
) -> Bisection:
    if good == bad or ask(tree, "merge-base", good, bad) != good:
        raise HoldpaceError(f"the good commit {good[:12]} must be an ancestor of the bad one, {bad[:12]}")
    ends = measure(good, bad, None, 0)
    wrong = [row for row in ends.rows if row.gated and row.outcome in ("broken", "regressed")]
    if not wrong:
        settled = ends.verdict == "pass" and all(
            row.outcome in ("unchanged", "improved", "new", "removed") for row in ends.rows if row.gated
        )
        what = "Nothing is slower or broken" if settled else "Cannot tell whether anything is slower"
        return Bisection(settled=settled, summary=f"{what} between the two: {ends.summary}.")

    search = _Search(tree, wrong[0], measure, marked)
    remaining = search.narrow(good, bad, wrong[0])
    parent = git(tree, "rev-parse", f"{remaining[0]}^")
    confirmation = search.row_between(parent, remaining[-1])
    found = Bisection(summary="", target=wrong[0], confirmation=confirmation, steps=search.steps)
    if confirmation and confirmation.outcome == wrong[0].outcome:
        found.culprits, found.summary = remaining, "Confirmed against its parent."
        if len(remaining) > 1:
            found.summary = "It is one of these: all but the last cannot be measured. Confirmed as a range."
    else:
        found.suspects, found.settled = remaining, False
        found.summary = "The search ended here, but the parent does not bear it out. It may be spread out."
    if len(wrong) > 1:
        found.summary += " Other rows moved too, and --only picks one."
    return found


class _Search:
    def __init__(
        self, tree: Path, target: Row, measure: Measure, marked: Callable[[BisectionStep, Row], object]
    ) -> None:
        self._tree, self._target, self._measure, self._marked = tree, target, measure, marked
        self.steps: list[BisectionStep] = []

    def row_between(self, base: str, head: str, least: float = 0) -> Row | None:
        return _row_of(self._measure(base, head, case_of(self._target), least), self._target)

    def narrow(self, good: str, bad: str, whole: Row) -> list[str]:
        """Along first parents, and then into a guilty merge, against the place where its branch forked.

        Held against `good`, a branch from before it would look bad for lacking what came in between.
        """
        line = git(self._tree, "rev-list", "--first-parent", "--reverse", bad, "--not", good, "--").split()
        # A commit is bad once it shows half of the whole slowdown.
        half = 0.0 if whole.gain is None else -whole.gain / 2
        skipped: set[str] = set()
        while untried := [at for at, commit in enumerate(line[:-1]) if commit not in skipped]:
            at = min(untried, key=lambda at: abs(2 * at + 2 - len(line)))
            step = _mark(line[at], self._target, self.row_between(good, line[at], -math.expm1(-half)), half)
            self.steps.append(step)
            self._marked(step, self._target)
            skipped |= {step.commit} if step.mark == "skip" else set()
            line = {"good": line[at + 1 :], "bad": line[: at + 1], "skip": line}[step.mark]

        first, *merged = git(self._tree, "rev-parse", f"{line[0]}^@").split()
        for branch in merged if len(line) == 1 else ():
            fork = ask(self._tree, "merge-base", first, branch)
            row = self.row_between(fork, branch) if fork and fork != branch else None
            if row and row.outcome == self._target.outcome:
                return self.narrow(fork, branch, row)
        return line


def _row_of(comparison: Comparison, target: Row) -> Row | None:
    """The target's metric, or the one row of a case that failed, or for a failure any row of the case."""
    rows = [row for row in comparison.rows if target.metric is None or row.metric in (target.metric, None)]
    return rows[0] if rows else None


def _mark(commit: str, target: Row, row: Row | None, half: float) -> BisectionStep:
    if row is None or row.head_status in (None, "skipped"):
        return BisectionStep(commit=commit, mark="skip", reason="it does not have the case")
    if row.head_status != "ok":
        same = (row.head_status, _is_unbuilt(row)) == (target.head_status, _is_unbuilt(target))
        return BisectionStep(
            commit=commit, mark="bad" if same else "skip", reason=f"{row.head_status}: {row.message}"
        )
    if target.outcome == "broken":
        return BisectionStep(commit=commit, mark="good")
    if row.rule is None:
        return BisectionStep(commit=commit, mark="skip", reason=row.message or row.outcome)
    is_bad = row.outcome == "regressed" if row.gain is None or not half else -row.gain > half
    return BisectionStep(commit=commit, mark="bad" if is_bad else "good", change=row.change)


def _is_unbuilt(row: Row) -> bool:
    return (row.message or "").startswith(BUILD_FAILED)
