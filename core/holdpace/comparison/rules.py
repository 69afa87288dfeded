"""What a project says about which cases count: gating rules, and mutes.

A muted or archived case is shown and decides nothing, and the comparison says what that hides.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from holdpace.comparison.table import Muting, Outcome, Row, name_benchmarks, quoted
from holdpace.params import Params
from holdpace.patterns import matches
from holdpace.schema import Case, Rule
from holdpace.text import count

# Given a testbed, a benchmark and its params, says why the case is muted, or gives None.
Muted = Callable[[str | None, str, Params], Muting | None]
_CAN_DECIDE: tuple[Outcome, ...] = ("broken", "regressed", "missing", "incomparable", "unsure")
_NO_RULE = Rule()


def rule_for(case: Case, rules: Sequence[Rule]) -> Rule:
    """All gating rules that match a case, as one. A later rule replaces the settings that it gives."""
    merged = _NO_RULE
    for rule in rules:
        if matches(rule.match, case.benchmark, case.params):
            merged = merged.model_copy(update=rule.model_dump(exclude_none=True))
    return merged


def rule_of_runs(case: Case, of_runs: Sequence[Sequence[Rule]], of_project: Sequence[Rule]) -> Rule:
    """A case's rule, where each run of the base has its own list. The order of the runs does not matter.

    Where two runs give a setting different values, the stricter holds. The project's rules come last.
    """
    if len(of_runs) < 2:
        return rule_for(case, [*of_runs[0], *of_project] if of_runs else of_project)
    settings: dict[str, Any] = {}
    for rules in of_runs:
        for name, value in rule_for(case, rules).model_dump(exclude={"match"}, exclude_none=True).items():
            stricter = max if isinstance(value, bool) else min
            settings[name] = stricter(value, settings.get(name, value))
    return rule_for(case, [Rule(**settings), *of_project])


def mute_rows(rows: Iterable[Row], muted: Muted) -> list[Row]:
    """Mute rows that are already judged. Returns those that could have kept the verdict from pass."""
    hidden = []
    for row in rows:
        if muting := muted(row.testbed, row.benchmark, row.params):
            if row.gated and row.outcome in _CAN_DECIDE:
                hidden.append(row)
            row.muted, row.gated, row.remeasure, row.blocks = muting, False, False, False
            row.message = "; ".join(filter(None, [_describe(muting, str), row.message]))
    return hidden


def summarise_hidden(hidden: Sequence[Row]) -> str:
    """The part of the summary that counts the hidden rows, so that no pass keeps quiet about them."""
    tally = Counter(row.outcome for row in hidden)
    states = " or ".join(sorted({_state(row.muted) for row in hidden if row.muted}))
    counts = ", ".join(f"{tally[name]:,} {name}" for name in _CAN_DECIDE if tally[name])
    return f"{states}, and so not counted: {counts} ({name_benchmarks(hidden)})"


def muting_notes(hidden: Sequence[Row]) -> list[str]:
    """A note for each mute that hides rows, with who set it and why."""
    by_muting: dict[Muting, list[Row]] = {}
    for row in hidden:
        if row.muted:
            by_muting.setdefault(row.muted, []).append(row)
    return [
        f"Not counted: {count(len(rows), 'row')} of {name_benchmarks(rows)}, {_describe(muting, quoted)}."
        for muting, rows in by_muting.items()
    ]


def _state(muting: Muting) -> str:
    return "muted" if muting.until else "archived"


def _describe(muting: Muting, mark: Callable[[str], str]) -> str:
    """Who muted a case, until when and why. `mark` is applied to users' text."""
    until = f" until {muting.until:%Y-%m-%d %H:%M} UTC" if muting.until else ""
    return f"{_state(muting)} by {mark(muting.by)}{until}: {mark(muting.reason)}"
