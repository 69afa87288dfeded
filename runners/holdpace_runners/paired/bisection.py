"""Finding the commit behind a slowdown or a new failure."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from holdpace.comparison import Comparison, Row
from holdpace.errors import HoldpaceError
from holdpace.git import ask, git
from holdpace.params import params_key
from holdpace.schema import CaseKey
from holdpace_runners.measuring.sweep import BUILD_FAILED

# Compares two commits: on one case or on all, and surely past a least size or at any.
Measure = Callable[[str, str, CaseKey | None, float], Comparison]
Mark = Literal["good", "bad", "skip"]


class Step(BaseModel):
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
    steps: list[Step] = []


def bisect(tree: Path, good: str, bad: str, measure: Measure, marked: Callable[[Step], object]) -> Bisection:
    if good == bad or ask(tree, "merge-base", good, bad) != good:
        raise HoldpaceError(f"the good commit {good[:12]} must be an ancestor of the bad one, {bad[:12]}")
    ends = measure(good, bad, None, 0)
    wrong = [row for row in ends.rows if row.gated and row.outcome in ("broken", "regressed")]
    if not wrong:
        settled = ends.verdict == "pass" and not any(
            row.gated and row.outcome == "unsure" for row in ends.rows
        )
        return Bisection(
            settled=settled, summary=f"Nothing is surely slower or broken there: {ends.summary}."
        )

    target = wrong[0]
    case = target.benchmark, params_key(target.params)
    # A commit is bad once it shows half of the whole slowdown.
    half = 0.0 if target.gain is None else -target.gain / 2
    goods, steps = [good], list[Step]()
    while commit := _next_commit(tree, bad, goods, {step.commit for step in steps if step.mark == "skip"}):
        steps.append(
            _mark(commit, target, _row_of(measure(good, commit, case, -math.expm1(-half)), target), half)
        )
        marked(steps[-1])
        if steps[-1].mark == "good":
            goods.append(commit)
        elif steps[-1].mark == "bad":
            bad = commit

    remaining = git(tree, "rev-list", "--topo-order", "--reverse", bad, "--not", *goods, "--").split()
    parent = git(tree, "rev-parse", f"{remaining[0]}^")
    confirmation = _row_of(measure(parent, bad, case, 0), target)
    found = Bisection(summary="", target=target, confirmation=confirmation, steps=steps)
    if confirmation and confirmation.outcome == target.outcome:
        found.culprits = remaining
        found.summary = "Confirmed against its parent."
        if len(remaining) > 1:
            found.summary = (
                "It is one of these: all but the last cannot be measured. Confirmed against their parent."
            )
    else:
        found.suspects, found.settled = remaining, False
        found.summary = (
            "The search ended here, but the change does not show against the parent. It may be spread out."
        )
    if len(wrong) > 1:
        found.summary += " Other rows moved too, and --only picks one."
    return found


def _next_commit(tree: Path, bad: str, goods: list[str], skipped: set[str]) -> str | None:
    """git lists the candidates by how evenly each would split the rest, merges included."""
    ranked = git(tree, "rev-list", "--bisect-all", bad, "--not", *goods, "--").splitlines()
    return next(
        (commit for commit, *_ in map(str.split, ranked) if commit != bad and commit not in skipped), None
    )


def _row_of(comparison: Comparison, target: Row) -> Row | None:
    """The target's metric, or the one row of a case that failed, or for a failure any row of the case."""
    rows = [row for row in comparison.rows if target.metric is None or row.metric in (target.metric, None)]
    return rows[0] if rows else None


def _mark(commit: str, target: Row, row: Row | None, half: float) -> Step:
    if row is None or row.head_status in (None, "skipped"):
        return Step(commit=commit, mark="skip", reason="it does not have the case")
    if row.head_status != "ok":
        same = (row.head_status, _is_unbuilt(row)) == (target.head_status, _is_unbuilt(target))
        return Step(commit=commit, mark="bad" if same else "skip", reason=f"{row.head_status}: {row.message}")
    if target.outcome == "broken":
        return Step(commit=commit, mark="good")
    if row.rule is None:
        return Step(commit=commit, mark="skip", reason=row.message or row.outcome)
    is_bad = row.outcome == "regressed" if row.gain is None or not half else -row.gain > half
    return Step(commit=commit, mark="bad" if is_bad else "good", change=row.change)


def _is_unbuilt(row: Row) -> bool:
    return (row.message or "").startswith(BUILD_FAILED)
