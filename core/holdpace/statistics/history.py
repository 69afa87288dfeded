"""Judging a head that was measured alone, against the history of its base."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from holdpace.statistics.baseline import PLAINLY_AWAY
from holdpace.statistics.checks import check_better, check_count, check_fraction, measured, without_gaps
from holdpace.statistics.exact import exact_outcome, judge_exact
from holdpace.statistics.judgement import (
    Better,
    Judgement,
    Outcome,
    detectable,
    moved,
    reaches,
    relative_change,
    surely_within,
)
from holdpace.statistics.limits import MOST_LOOKS, Limits, learn_limits
from holdpace.statistics.noise import MAX_HISTORY
from holdpace.statistics.robust import Floats
from holdpace.statistics.threshold import THRESHOLD, judge_threshold, threshold_outcome

# With fewer points a running median leaves too few distances to read noise from.
MIN_HISTORY = 8
# Rows that share an array. It bounds the memory that a large table takes.
_BATCH = 256


@dataclass(frozen=True)
class HistoryRow:
    past: Sequence[float | None] | Floats
    """Oldest first, ending at the baseline. None and NaN are gaps."""
    new: Sequence[float]
    """One value a look, in the order in which they were measured."""
    better: Better
    min_effect: float = 0.0
    """A change that is surely smaller than this fraction is unchanged."""


def judge_history(rows: Sequence[HistoryRow], max_looks: int = 3) -> list[Judgement]:
    """Judge a whole table: the more rows it has, the more each must show.

    Looks are read in order until one decides, so later ones change nothing. A row with no past at
    all is `unsure`, and its base is its own first look.
    """
    check_count("max_looks", max_looks)
    looks = min(max_looks, MOST_LOOKS)
    judged = []
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        pasts, news = zip(*_read(batch, start, looks), strict=True)
        learned = iter(learn_limits([past for past in pasts if len(past) >= MIN_HISTORY], looks, len(rows)))
        for row, past, new in zip(batch, pasts, news, strict=True):
            if len(past) < MIN_HISTORY:
                judged.append(_by_threshold(row, past, new, looks))
            elif limits := next(learned):
                judged.append(_by_noise(row, past, limits, new, looks))
            else:
                judged.append(_exactly(row, past, new, looks))
    return judged


def _read(rows: Sequence[HistoryRow], start: int, looks: int) -> Iterator[tuple[Floats, list[float]]]:
    for index, row in enumerate(rows, start):
        try:
            check_better(row.better)
            check_fraction("min_effect", row.min_effect)
            yield without_gaps("past", row.past)[-MAX_HISTORY:], measured("new", row.new)[:looks]
        except ValueError as error:
            raise ValueError(f"row {index}: {error}") from None


def _by_threshold(row: HistoryRow, past: Floats, new: list[float], looks: int) -> Judgement:
    if not len(past):
        return Judgement(
            outcome="unsure", base=new[0], head=new[0], change=None, rule="threshold", evidence=0
        )
    base, threshold = float(past[-1]), max(THRESHOLD, row.min_effect)
    head, outcome, again = _in_every_look(
        base, new, looks, lambda value: threshold_outcome(base, value, row.better, threshold)
    )
    judgement = judge_threshold(base, head, row.better, threshold)
    return replace(judgement, outcome=outcome, remeasure=again, evidence=len(past))


def _exactly(row: HistoryRow, past: Floats, new: list[float], looks: int) -> Judgement:
    """A timer too coarse to have flickered yet seems exact as well, so a change must hold in every look."""
    base = float(past[-1])
    head, outcome, again = _in_every_look(
        base, new, looks, lambda value: exact_outcome(base, value, row.better, row.min_effect)
    )
    judgement = judge_exact(base, head, row.better, row.min_effect, len(past))
    return judgement if outcome == judgement.outcome else replace(judgement, outcome=outcome, remeasure=again)


def _in_every_look(
    base: float, new: list[float], looks: int, outcome_of: Callable[[float], Outcome]
) -> tuple[float, Outcome, bool]:
    """The head's value, its outcome and whether to look again."""
    first = outcome_of(new[0])
    for value in new:
        outcome = outcome_of(value)
        if outcome == "unchanged":
            return value, outcome, False
        if outcome != first:
            return value, "unsure", False
    waiting = len(new) < looks
    return _middle(new, base), "unsure" if waiting else first, waiting


def _middle(values: list[float], base: float) -> float:
    """The median. Of two it is the one nearer the base, as the other may be a spike."""
    ordered = sorted(values)
    low, high = ordered[(len(values) - 1) // 2], ordered[len(values) // 2]
    return high if abs(high - base) < abs(low - base) else low


def _by_noise(row: HistoryRow, past: Floats, limits: Limits, new: list[float], looks: int) -> Judgement:
    scale = limits.scale
    distances = [scale.position(value) - limits.level for value in new]
    way, side = (1, limits.up) if distances[0] > 0 else (-1, limits.down)
    cleared = next((at for at, distance in enumerate(distances) if way * distance <= side.suspect), None)
    taken = new if cleared is None else new[: cleared + 1]
    waiting = cleared is None and len(taken) < looks

    head = _middle(taken, limits.base)
    distance = scale.position(head) - limits.level
    flagged = cleared is None and not waiting and way * distance > side.flag
    width = limits.widths[len(taken) - 1]
    least, most = distance - limits.up.doubt - width, distance + limits.down.doubt + width
    base = _shown_base(limits, float(past[-1]), distance)
    change = relative_change(base, head)
    low, high = scale.interval(base, change, least, most)

    outcome: Outcome = "unsure"
    if surely_within(row.min_effect, low, high):
        outcome = "unchanged"
    elif flagged and reaches(row.min_effect, change):
        outcome = moved(base, head, row.better)
    elif least <= 0 <= most and not waiting:
        outcome = "unchanged"
    worse = limits.up.flag if row.better == "lower" else -limits.down.flag
    return Judgement(
        outcome=outcome,
        remeasure=waiting and outcome == "unsure",
        base=base,
        head=head,
        change=change,
        low=low,
        high=high,
        detectable=detectable(
            row.min_effect, scale.change(base, limits.level + worse - scale.position(base))
        ),
        rule="history",
        evidence=len(past),
    )


def _shown_base(limits: Limits, last: float, distance: float) -> float:
    """The level, unless the last point has left it and the head bears that point out."""
    away = limits.scale.position(last) - limits.level
    return last if abs(away) > PLAINLY_AWAY * limits.noise and distance / away > 1 / 2 else limits.base
