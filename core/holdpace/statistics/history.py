"""The history rule: judging a head that was measured alone, against the history of its base.

A series' past gives its level and its noise, and those give two limits. A look beyond the nearer limit makes
the row a suspect, which is measured again. It is flagged if every look stays beyond that limit and their
median lies beyond the further one. docs/method.md has the reasons.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from holdpace.statistics.judgement import (
    THRESHOLD,
    Better,
    Judgement,
    RuleOutcome,
    check_better,
    check_count,
    check_fraction,
    exact_outcome,
    finite_numbers,
    is_exact,
    judge_exact,
    judge_threshold,
    outcome_of_change,
    reaches,
    relative_change,
    smallest_detectable,
    surely_within,
    threshold_outcome,
    without_gaps,
)
from holdpace.statistics.robust import (
    MAX_HISTORY,
    Floats,
    Ints,
    Noise,
    Scale,
    learn_noise,
    quantile,
    row_medians,
    rows_to_scale,
)

# With fewer points a running median leaves too few residuals to read noise from.
MIN_HISTORY = 8
# What survives three looks is a slow day of the machine, and a fourth look would share it.
MOST_LOOKS = 3
# Rows that share an array. It bounds the memory that a large table takes.
_BATCH = 256


@dataclass(frozen=True)
class HistoryRow:
    """One series to judge: its past, and the head's looks."""

    past: Sequence[float | None] | Floats
    """Oldest first, ending at the baseline. None and NaN are gaps."""
    new: Sequence[float]
    """One value a look, in the order in which they were measured."""
    better: Better
    min_effect: float = 0.0
    """A change that is surely smaller than this fraction is unchanged."""


class _DirectionLimits(NamedTuple):
    """Distances from a series' level, in one direction."""

    uncertainty: float
    """The base itself may lie this far out."""
    suspect: float
    flag: float


class _Limits(NamedTuple):
    """All that one series' past says about its next point."""

    scale: Scale
    base: float
    level: float
    """The position of `base` on the scale."""
    noise: float
    up: _DirectionLimits
    down: _DirectionLimits
    widths: list[float]
    """Half the interval after each look."""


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
        pasts, news = zip(*_checked(batch, start, looks), strict=True)
        learned = iter(_learn_limits([past for past in pasts if len(past) >= MIN_HISTORY], looks, len(rows)))
        for row, past, new in zip(batch, pasts, news, strict=True):
            if len(past) < MIN_HISTORY:
                judged.append(_by_threshold(row, past, new, looks))
            elif limits := next(learned):
                judged.append(_by_noise(row, past, limits, new, looks))
            else:
                judged.append(_exactly(row, past, new, looks))
    return judged


def _checked(rows: Sequence[HistoryRow], start: int, looks: int) -> Iterator[tuple[Floats, list[float]]]:
    """The past and the looks that count of each row. An error names the row, counted from `start`."""
    for index, row in enumerate(rows, start):
        try:
            check_better(row.better)
            check_fraction("min_effect", row.min_effect)
            past = without_gaps("past", row.past)[-MAX_HISTORY:]
            yield past, finite_numbers("new", row.new)[:looks]
        except ValueError as error:
            raise ValueError(f"row {index}: {error}") from None


def _by_noise(row: HistoryRow, past: Floats, limits: _Limits, new: list[float], looks: int) -> Judgement:
    """Judge a row against the limits that its noise gives."""
    scale = limits.scale
    distances = [scale.position(value) - limits.level for value in new]
    sign, side = (1, limits.up) if distances[0] > 0 else (-1, limits.down)
    cleared = next((look for look, distance in enumerate(distances) if sign * distance <= side.suspect), None)
    taken = new if cleared is None else new[: cleared + 1]
    waiting = cleared is None and len(taken) < looks

    head = _head_value(taken, limits.base)
    distance = scale.position(head) - limits.level
    flagged = cleared is None and not waiting and sign * distance > side.flag
    width = limits.widths[len(taken) - 1]
    least, most = distance - limits.up.uncertainty - width, distance + limits.down.uncertainty + width
    base = _shown_base(limits, float(past[-1]), distance)
    change = relative_change(base, head)
    low, high = scale.interval(base, change, least, most)

    outcome: RuleOutcome = "unsure"
    if surely_within(row.min_effect, low, high):
        outcome = "unchanged"
    elif flagged and reaches(row.min_effect, change):
        outcome = outcome_of_change(base, head, row.better)
    elif least <= 0 <= most and not waiting:
        outcome = "unchanged"
    worse = limits.up.flag if row.better == "lower" else -limits.down.flag
    limit = scale.change(base, limits.level + worse - scale.position(base))
    return Judgement(
        outcome=outcome,
        remeasure=waiting and outcome == "unsure",
        base=base,
        head=head,
        change=change,
        low=low,
        high=high,
        detectable=smallest_detectable(row.min_effect, limit),
        rule="history",
        evidence=len(past),
    )


def _shown_base(limits: _Limits, last: float, head_distance: float) -> float:
    """The base to report: the level, unless the last point has left it and the head confirms that point."""
    last_distance = limits.scale.position(last) - limits.level
    has_left = abs(last_distance) > _OUTLIER * limits.noise
    return last if has_left and head_distance / last_distance > 1 / 2 else limits.base


def _head_value(looks: list[float], base: float) -> float:
    """The median look. Of two it is the one nearer the base, as the other may be a spike."""
    ordered = sorted(looks)
    low, high = ordered[(len(looks) - 1) // 2], ordered[len(looks) // 2]
    return high if abs(high - base) < abs(low - base) else low


def _by_threshold(row: HistoryRow, past: Floats, new: list[float], looks: int) -> Judgement:
    """Judge a row whose past is too short to show its noise."""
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
    """Judge a row with no noise. A coarse timer may only seem so, so a change must hold in every look."""
    base = float(past[-1])
    head, outcome, again = _in_every_look(
        base, new, looks, lambda value: exact_outcome(base, value, row.better, row.min_effect)
    )
    judgement = judge_exact(base, head, row.better, row.min_effect, len(past))
    return judgement if outcome == judgement.outcome else replace(judgement, outcome=outcome, remeasure=again)


def _in_every_look(
    base: float, new: list[float], looks: int, outcome_of: Callable[[float], RuleOutcome]
) -> tuple[float, RuleOutcome, bool]:
    """The head's value, its outcome and whether to look again, where all looks must agree on a change."""
    first = outcome_of(new[0])
    for value in new:
        outcome = outcome_of(value)
        if outcome == "unchanged":
            return value, outcome, False
        if outcome != first:
            return value, "unsure", False
    waiting = len(new) < looks
    return _head_value(new, base), "unsure" if waiting else first, waiting


# The limits. They are in deviations, and were set on real histories, whose tails no normal law describes.

# Every look must lie beyond this,
_SUSPECT = 1.35
# and the median of 1, 2 or 3 looks beyond this.
_FLAG = (7.1, 3.3, 1.9)
# Half the interval after 1, 2 or 3 looks.
_WIDTH = (3.0, 2.4, 2.0)
# The limits hold for a table of this many rows. They grow as this power of the rows, as the largest of many
# heavy-tailed values does. A table below the fewest rows keeps its spare false alarms as a margin.
_USUAL_ROWS, _GROWTH, _FEWEST_ROWS = 43, 0.2, 8
# After 1, 2 or 3 looks a row must lie this many times as far out as its series has been before:
_BEYOND_SEEN = (1.45, 1.2, 1.1)
# at a recurring level, or in spikes. One look may be the largest spike; several are only the common ones.
_SPIKE_QUANTILE = (1.0, 0.95, 0.9)
# A level counts as recurring only within this many of the last points.
_RECURRING_POINTS = 50


def _learn_limits(pasts: Sequence[Floats], looks: int, table_rows: int) -> list[_Limits | None]:
    """The limits of each series, or None for one with no noise."""
    if not pasts:
        return []
    values = np.full((len(pasts), MAX_HISTORY), np.nan)
    for row, past in enumerate(pasts):
        values[row, -len(past) :] = past
    positions, scales = rows_to_scale(values)
    noise = learn_noise(positions)
    points = _points_at_level(positions, noise)
    level = quantile(_last_points(positions, points), 0.5)
    growth = (max(table_rows, _FEWEST_ROWS) / _USUAL_ROWS) ** _GROWTH
    # Where a series wanders, the looks share their error and confirm each other less.
    margin = _FLAG[looks - 1] * growth * noise.deviation * (np.sqrt(noise.wander) if looks > 1 else 1)

    def towards(sign: int) -> Iterator[_DirectionLimits]:
        signed, usual = sign * positions, sign * level + noise.deviation
        uncertainty = _level_uncertainty(signed, sign * level, points, noise)
        recurring = _recurring_level(signed, usual, min(looks, 2)) - sign * level
        spike = quantile(sign * noise.residuals, _SPIKE_QUANTILE[looks - 1])
        seen = _BEYOND_SEEN[looks - 1] * np.maximum(recurring, spike)
        suspect = uncertainty + _SUSPECT * noise.deviation
        flag = np.maximum.reduce([uncertainty + margin, seen, suspect])
        return map(_DirectionLimits._make, np.column_stack([uncertainty, suspect, flag]).tolist())

    widths = np.minimum(np.outer(noise.deviation, _WIDTH), margin[:, None]).tolist()
    bases = row_medians(_last_points(values, points)).tolist()
    levels = map(Scale.position, scales, bases)
    learned = map(_Limits, scales, bases, levels, noise.deviation.tolist(), towards(1), towards(-1), widths)
    exact = is_exact(values).tolist()
    return [None if no_noise else limits for limits, no_noise in zip(learned, exact, strict=True)]


def _recurring_level(positions: Floats, usual: Floats, length: int) -> Floats:
    """The highest that each row has twice stayed for `length` points, with a return to `usual` between.

    This is the other level of a series that flips between two. A level that was reached only once is not.
    """
    positions = positions[:, -_RECURRING_POINTS:]
    held = positions[:, length - 1 :]
    for back in range(1, length):
        held = np.minimum(held, positions[:, length - 1 - back : -back])
    held = np.where(np.isnan(held), -np.inf, held)
    episode = np.cumsum(positions <= usual[:, None], axis=1)[:, length - 1 :]
    highest_episode = episode[np.arange(len(held)), held.argmax(axis=1)]
    height: Floats = np.where(episode == highest_episode[:, None], -np.inf, held).max(axis=1)
    return height


# The level: where a series stands at its last point.

# The level is the median of this many points: enough to be steady, and few enough to be recent.
_LEVEL_POINTS = 10
# How many deviations out the last 1, 2, 3 or more points must all lie to be a new level.
_NEW_LEVEL = np.array([10.0, 5.0, 3.0, 2.5, 2.0, 2.0, 2.0, 2.0, 2.0])
# One or two such points must also exceed every earlier spike by this factor.
_BEYOND_SPIKES = 2.0
# A last point this many deviations from the level is an outlier.
_OUTLIER = 3.5
# The last points may be a new level that nothing confirms yet. Each table leads from how far out they
# lie to how far out the base may then be, in deviations: a little is noise, and much is a step,
# whose true height may be more than so few points show.
_UNCERTAINTY_OF_ONE = ((1.5, 2.5, _OUTLIER), (0.0, 1.0, 4.5))
_UNCERTAINTY_OF_THREE = ((0.5, 2.0, 3.0), (0.0, 1.5, 3.5))
# A level from n points is uncertain by this many deviations over the root of n.
_LEVEL_ERROR = 2.2


def _points_at_level(positions: Floats, noise: Noise) -> Ints:
    """How many of each row's last points make its level: those since a recent step, or the usual number."""
    rows, tails = len(positions), len(_NEW_LEVEL)
    windows = np.lib.stride_tricks.sliding_window_view(positions, _LEVEL_POINTS, axis=1)
    earlier = windows[:, -2 : -2 - tails : -1]
    before = quantile(earlier.reshape(-1, _LEVEL_POINTS), 0.5).reshape(rows, tails)
    newest_first = positions[:, : -1 - tails : -1]
    least, most = np.minimum.accumulate(newest_first, axis=1), np.maximum.accumulate(newest_first, axis=1)
    gap = np.maximum(least - before, before - most)
    needed = _NEW_LEVEL * noise.deviation[:, None]
    spikes = np.fmax.reduce(np.abs(noise.residuals), axis=1)
    needed[:, :2] = np.maximum(needed[:, :2], _BEYOND_SPIKES * spikes[:, None])
    # A tail is one level only if it is narrower than the step that leads to it.
    stepped = (gap > needed) & (most - least < gap)
    longest = tails - np.argmax(stepped[:, ::-1], axis=1)
    return np.where(stepped.any(axis=1), longest, _LEVEL_POINTS)


def _last_points(rows: Floats, points: Ints) -> Floats:
    """The last `points` of each row, with NaN before them."""
    return np.where(np.arange(_LEVEL_POINTS, 0, -1) <= points[:, None], rows[:, -_LEVEL_POINTS:], np.nan)


def _level_uncertainty(positions: Floats, level: Floats, points: Ints, noise: Noise) -> Floats:
    """How far above its level the base of each row may really lie."""

    def look_up(distance: Floats, distances: tuple[float, ...], results: tuple[float, ...]) -> Floats:
        result: Floats = np.interp(distance, distances, results) + np.maximum(distance - distances[-1], 0)
        return result

    last = (positions[:, -1] - level) / noise.deviation
    last_three = np.where(points >= 3, np.sort(positions[:, -3:], axis=1)[:, 1] - level, 0) / noise.deviation
    few_points = _LEVEL_ERROR * (points**-0.5 - _LEVEL_POINTS**-0.5)
    causes = [few_points, look_up(last, *_UNCERTAINTY_OF_ONE), look_up(last_three, *_UNCERTAINTY_OF_THREE)]
    uncertainty: Floats = np.maximum.reduce(causes) * noise.deviation
    return uncertainty
