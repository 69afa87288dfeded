"""From the runs of two commits to a verdict."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from holdpace.comparison.combining import Side, combine, pick_environments, unpair
from holdpace.comparison.rows import testbed_rows
from holdpace.comparison.table import Comparison, Outcome, Row, Verdict, quoted
from holdpace.comparison.threshold import RULE
from holdpace.errors import HoldpaceError
from holdpace.schema import Run
from holdpace.text import count

_OUTCOME_ORDER: tuple[Outcome, ...] = get_args(Outcome)
_DIFFERENCES_SHOWN = 6


def compare(base: Run | Sequence[Run], head: Run | Sequence[Run]) -> Comparison:
    """Compare the runs of one commit with those of another, each given oldest first.

    Testbeds are compared apart. Where the head has paired runs, they bring their own base.
    """
    bases, heads = _as_list(base), _as_list(head)
    base_commit = _commit_of(
        [run.commit for run in bases] + [r.base_commit for r in heads if r.paired], "base"
    )
    head_commit = _commit_of([run.commit for run in heads], "head")
    named = sorted({run.testbed for run in bases + heads if run.testbed})
    # A file that names no testbed is taken to be from the other file's.
    unnamed = named[0] if len(named) == 1 else None

    rows: list[Row] = []
    notes: list[str] = []
    has_base = bool(bases or heads)
    for testbed in sorted({run.testbed or unnamed for run in bases + heads}, key=str):
        old, new, remarks = _sides(
            [run for run in bases if (run.testbed or unnamed) == testbed],
            [run for run in heads if (run.testbed or unnamed) == testbed],
        )
        rows += testbed_rows(testbed, old, new)
        notes += [f"Testbed {quoted(testbed)}: {text}" if len(named) > 1 else text for text in remarks]
        has_base &= old.measured or not new.measured
    rows.sort(key=_worst_first)
    verdict, summary = _decide([row for row in rows if row.gated], has_base)
    return Comparison(
        verdict=verdict,
        summary=summary,
        rule=RULE,
        base_commit=base_commit,
        head_commit=head_commit,
        testbeds=named,
        geometric_mean=_geometric_mean(rows),
        notes=notes,
        rows=rows,
    )


def _as_list(runs: Run | Sequence[Run]) -> list[Run]:
    return [runs] if isinstance(runs, Run) else list(runs)


def _commit_of(commits: list[str | None], side: str) -> str | None:
    known = [commit for commit in commits if commit]
    longest = max(known, key=len, default="")
    for commit in known:
        if not longest.startswith(commit):
            raise HoldpaceError(f"the {side} must be one commit, but its runs name {longest} and {commit}")
    return longest or None


def _sides(base: list[Run], head: list[Run]) -> tuple[Side, Side, list[str]]:
    """The two sides on one testbed, and notes on what was left out."""
    if paired := [run for run in head if run.paired]:
        base, head = [unpair(run) for run in paired], paired
    base_runs, head_runs = pick_environments(base, head)
    old, new = combine(base_runs), combine(head_runs)
    notes = [
        *_side_notes("base", old, len(base) - len(base_runs)),
        *_side_notes("head", new, len(head) - len(head_runs)),
    ]
    if base_runs and head_runs and (differences := _differences(base_runs[0], head_runs[0])):
        notes.append(f"The environments differ, which may explain a change: {differences}.")
    return old, new, notes


def _side_notes(name: str, side: Side, other_environments: int) -> Iterator[str]:
    if not side.measured:
        yield f"The {name} has no results."
    if other_environments:
        yield f"Left out {count(other_environments, 'run')} of the {name} from another environment."
    if side.uncounted_results:
        later = count(side.uncounted_results, "later result")
        yield f"Left out {later} of the {name}: only the first looks at a case decide (max_looks)."


def _differences(base: Run, head: Run) -> str:
    old, new = base.environment, head.environment
    changed = [
        f"{quoted(name)} from {quoted(old.get(name, 'unknown'))} to {quoted(new.get(name, 'unknown'))}"
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    ]
    if len(changed) > _DIFFERENCES_SHOWN:
        changed[_DIFFERENCES_SHOWN:] = [f"and {len(changed) - _DIFFERENCES_SHOWN:,} more"]
    return ", ".join(changed)


def _worst_first(row: Row) -> tuple[bool, int, float]:
    size = 0.0
    if row.outcome in ("regressed", "improved"):
        size = math.inf if row.gain is None else abs(row.gain)
    return not row.gated, _OUTCOME_ORDER.index(row.outcome), -size


def _decide(gated: list[Row], has_base: bool) -> tuple[Verdict, str]:
    tally = Counter(row.outcome for row in gated)
    counts = ", ".join(f"{tally[name]:,} {name.replace('_', ' ')}" for name in _OUTCOME_ORDER if tally[name])
    if tally["broken"] or tally["regressed"]:
        return "fail", counts
    gap = None
    if not any(row.head is not None or row.outcome == "fixed" for row in gated):
        gap = "the head has no gated measurement"
    elif not has_base:
        gap = "no base to compare with"
    if gap:
        return "incomplete", f"{gap} ({counts})" if counts else gap
    return "incomplete" if tally["missing"] or tally["incomparable"] else "pass", counts


def _geometric_mean(rows: list[Row]) -> float | None:
    gains = [gain for row in rows if row.gated and (gain := row.gain) is not None]
    if not gains:
        return None
    largest_that_fits = 700.0
    return math.expm1(min(math.fsum(gains) / len(gains), largest_that_fits))
