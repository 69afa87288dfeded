"""Cases that are shown and decide nothing, and saying so."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from holdpace.comparison.table import Muting, Outcome, Row, name_benchmarks, quoted
from holdpace.params import Params
from holdpace.text import count

# Answers for a testbed, a benchmark and its params.
Muted = Callable[[str | None, str, Params], Muting | None]
_CAN_DECIDE: tuple[Outcome, ...] = ("broken", "regressed", "missing", "incomparable", "unsure")


def mute_rows(rows: Iterable[Row], muted: Muted) -> list[Row]:
    """Mute rows that are already judged. Returns those that could have kept the verdict from pass."""
    hidden = []
    for row in rows:
        if muting := muted(row.testbed, row.benchmark, row.params):
            if row.gated and row.outcome in _CAN_DECIDE:
                hidden.append(row)
            row.muted, row.gated, row.remeasure = muting, False, False
            row.message = "; ".join(filter(None, [_describe(muting, str), row.message]))
    return hidden


def summarise_hidden(hidden: Sequence[Row]) -> str:
    """For the summary, so that no pass keeps quiet about them."""
    tally = Counter(row.outcome for row in hidden)
    states = " or ".join(sorted({_state(row.muted) for row in hidden if row.muted}))
    counts = ", ".join(f"{tally[name]:,} {name}" for name in _CAN_DECIDE if tally[name])
    return f"{states}, and so not counted: {counts} ({name_benchmarks(hidden)})"


def muting_notes(hidden: Sequence[Row]) -> list[str]:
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
    until = f" until {muting.until:%Y-%m-%d %H:%M} UTC" if muting.until else ""
    return f"{_state(muting)} by {mark(muting.by)}{until}: {mark(muting.reason)}"
