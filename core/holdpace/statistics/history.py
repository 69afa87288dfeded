"""Judging a head that was measured alone, against the history of its base."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from holdpace.statistics.judgement import (
    THRESHOLD,
    Better,
    Judgement,
    Outcome,
    check_better,
    check_count,
    check_fraction,
    detectable,
    exact_outcome,
    is_exact,
    judge_exact,
    judge_threshold,
    measured,
    moved,
    reaches,
    relative_change,
    surely_within,
    threshold_outcome,
    without_gaps,
)
from holdpace.statistics.robust import (
    LOGARITHMS,
    MAX_HISTORY,
    Floats,
    Ints,
    Noise,
    Scale,
    learn_noise,
    medians,
    quantile,
    to_scale,
)

# The level is the median of this many points: enough to be steady, and few enough to be recent.
_LEVEL_POINTS = 10
# How far, in units of noise, the last 1, 2, 3 or more points must all lie to be a new level.
_NEW_LEVEL = np.array([10.0, 5.0, 3.0, 2.5, 2.0, 2.0, 2.0, 2.0, 2.0])
# One or two such points must also dwarf every earlier spike by this factor.
_BEYOND_SPIKES = 2.0
# A last point this many units of noise from the level is no longer ordinary.
PLAINLY_AWAY = 3.5
# The last points may be a new level that nothing confirms yet. Each table leads from how far out they
# lie to how far out the base may then be, in units of noise: a little is noise, and much is a step,
# whose true height may be more than so few points show.
_DOUBT_OF_ONE = ((1.5, 2.5, PLAINLY_AWAY), (0.0, 1.0, 4.5))
_DOUBT_OF_THREE = ((0.5, 2.0, 3.0), (0.0, 1.5, 3.5))
# A level from n points is unsure by this much noise over the root of n.
_LEVEL_ERROR = 2.2
# A level that the series has not reached for this many points is a habit no longer.
_HABIT_POINTS = 50


@dataclass(frozen=True)
class Baselines:
    """One entry a row."""

    level: Floats
    doubt_up: Floats
    doubt_down: Floats
    """How far from the level the base itself may lie."""
    points: Ints
    """How many of the last points the level is the median of."""


def last_points(rows: Floats, points: Ints) -> Floats:
    """Those of each row's level, with NaN before them."""
    return np.where(np.arange(_LEVEL_POINTS, 0, -1) <= points[:, None], rows[:, -_LEVEL_POINTS:], np.nan)


def baselines(positions: Floats, noise: Noise) -> Baselines:
    points = _points_at_level(positions, noise)
    level = quantile(last_points(positions, points), 0.5)
    last = (positions[:, -1] - level) / noise.deviation
    lately = np.where(points >= 3, np.sort(positions[:, -3:], axis=1)[:, 1] - level, 0) / noise.deviation
    unsteady = _LEVEL_ERROR * (points**-0.5 - _LEVEL_POINTS**-0.5)
    up, down = (
        np.maximum.reduce(
            [unsteady, _doubt(way * last, *_DOUBT_OF_ONE), _doubt(way * lately, *_DOUBT_OF_THREE)]
        )
        for way in (1, -1)
    )
    return Baselines(level, up * noise.deviation, down * noise.deviation, points)


def _doubt(distance: Floats, distances: tuple[float, ...], doubts: tuple[float, ...]) -> Floats:
    doubt: Floats = np.interp(distance, distances, doubts) + np.maximum(distance - distances[-1], 0)
    return doubt


def _points_at_level(positions: Floats, noise: Noise) -> Ints:
    """The points since a recent step, or the usual number where there was none."""
    rows, tails = len(positions), len(_NEW_LEVEL)
    windows = np.lib.stride_tricks.sliding_window_view(positions, _LEVEL_POINTS, axis=1)
    earlier = windows[:, -2 : -2 - tails : -1]
    before = quantile(earlier.reshape(-1, _LEVEL_POINTS), 0.5).reshape(rows, tails)
    newest_first = positions[:, : -1 - tails : -1]
    least, most = np.minimum.accumulate(newest_first, axis=1), np.maximum.accumulate(newest_first, axis=1)
    gap = np.maximum(least - before, before - most)
    needed = _NEW_LEVEL * noise.deviation[:, None]
    spikes = np.fmax.reduce(np.abs(noise.distances), axis=1)
    needed[:, :2] = np.maximum(needed[:, :2], _BEYOND_SPIKES * spikes[:, None])
    # A tail is one level only if it is narrower than the step that leads to it.
    stepped = (gap > needed) & (most - least < gap)
    longest = tails - np.argmax(stepped[:, ::-1], axis=1)
    return np.where(stepped.any(axis=1), longest, _LEVEL_POINTS)


def habitual_height(positions: Floats, usual: Floats, length: int) -> Floats:
    """The highest that each row has twice stayed for `length` points, with a return to `usual` between.

    This is the other level of a two-level series. A level that was left only once is no habit.
    """
    positions = positions[:, -_HABIT_POINTS:]
    held = positions[:, length - 1 :]
    for back in range(1, length):
        held = np.minimum(held, positions[:, length - 1 - back : -back])
    held = np.where(np.isnan(held), -np.inf, held)
    visit = np.cumsum(positions <= usual[:, None], axis=1)[:, length - 1 :]
    highest_visit = visit[np.arange(len(held)), held.argmax(axis=1)]
    height: Floats = np.where(visit == highest_visit[:, None], -np.inf, held).max(axis=1)
    return height


# What survives three looks is a slow day of the machine, and a fourth look would share it.
MOST_LOOKS = 3
# These are in units of noise, and were set on real histories (docs/method.md), whose tails no
# normal law describes. Every look must lie beyond this,
_SUSPECT = 1.35
# and the middle one of 1, 2 or 3 looks beyond this.
_FLAG = (7.1, 3.3, 1.9)
# Half the interval after 1, 2 or 3 looks.
_WIDTH = (3.0, 2.4, 2.0)
# The limits hold for a table of this many rows. They grow as a power of the rows, as the largest
# of many heavy-tailed values does.
_USUAL_ROWS = 43
_GROWTH = 0.2
# A smaller table keeps its spare false alarms as a margin.
_FEWEST_ROWS = 8
# After 1, 2 or 3 looks a row must lie this many times as far out as its series has been before:
_BEYOND_SEEN = (1.45, 1.2, 1.1)
# at its other level, or in spikes. One look may be the largest spike; several are only the common ones.
_SPIKE_QUANTILE = (1.0, 0.95, 0.9)


class DirectionLimits(NamedTuple):
    """Distances from the level, in one direction."""

    doubt: float
    """The base itself may lie this far out."""
    suspect: float
    flag: float


class Limits(NamedTuple):
    scale: Scale
    base: float
    level: float
    """The position of `base` on the scale."""
    noise: float
    up: DirectionLimits
    down: DirectionLimits
    widths: list[float]
    """Half the interval after each look."""


def learn_limits(pasts: Sequence[Floats], looks: int, table_rows: int) -> list[Limits | None]:
    """None for a series with no noise."""
    if not pasts:
        return []
    values = np.full((len(pasts), MAX_HISTORY), np.nan)
    for row, past in enumerate(pasts):
        values[row, -len(past) :] = past
    positions, scales = _positions(values)
    noise = learn_noise(positions)
    found = baselines(positions, noise)
    growth = (max(table_rows, _FEWEST_ROWS) / _USUAL_ROWS) ** _GROWTH
    # Where a series wanders, the looks share their error and confirm each other less.
    margin = _FLAG[looks - 1] * growth * noise.deviation * (np.sqrt(noise.wander) if looks > 1 else 1)

    sides = []
    for way, doubt in ((1, found.doubt_up), (-1, found.doubt_down)):
        level = way * found.level
        habit = habitual_height(way * positions, level + noise.deviation, min(looks, 2)) - level
        spike = quantile(way * noise.distances, _SPIKE_QUANTILE[looks - 1])
        seen = _BEYOND_SEEN[looks - 1] * np.maximum(habit, spike)
        suspect = doubt + _SUSPECT * noise.deviation
        flag = np.maximum.reduce([doubt + margin, seen, suspect])
        sides.append(map(DirectionLimits._make, np.column_stack([doubt, suspect, flag]).tolist()))
    widths = np.minimum(np.outer(noise.deviation, _WIDTH), margin[:, None]).tolist()

    bases = medians(last_points(values, found.points)).tolist()
    levels = map(Scale.position, scales, bases)
    learned = map(Limits, scales, bases, levels, noise.deviation.tolist(), sides[0], sides[1], widths)
    return [None if exact else each for each, exact in zip(learned, is_exact(values).tolist(), strict=True)]


def _positions(values: Floats) -> tuple[Floats, list[Scale]]:
    positions = np.log(np.where(values <= 0, 1, values))
    scales = [LOGARITHMS] * len(values)
    for row in np.flatnonzero((values <= 0).any(axis=1)):
        positions[row], scales[row] = to_scale(values[row])
    return positions, scales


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
