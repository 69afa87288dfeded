"""Judging a base and a head that were measured side by side. A pair of launches is one sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdpace.statistics.checks import check_better, check_count, check_fraction
from holdpace.statistics.exact import judge_exact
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
from holdpace.statistics.margins import MIN_PAIRS
from holdpace.statistics.robust import median
from holdpace.statistics.samples import Launches, Samples, take_samples
from holdpace.statistics.scale import Scale
from holdpace.statistics.stopping import Look, take_look
from holdpace.statistics.threshold import THRESHOLD, judge_threshold

# Very noisy pairs cannot confirm such a difference, and a reader must still hear of it.
_TOO_LARGE_FOR_UNCHANGED = 0.1


@dataclass(frozen=True)
class PairedRow:
    base: Launches
    head: Launches
    """A list of blocks for each launch. Launches and blocks line up with the base's by index."""
    better: Better
    min_effect: float = 0.0
    """A change that is surely smaller than this fraction is unchanged."""


def judge_pairs(rows: Sequence[PairedRow], max_pairs: int = 12) -> list[Judgement]:
    """Judge a whole table: the more rows it has, the more each must show.

    Pairs are read in order until they decide, so later ones change nothing. A launch or a block
    with no partner is left out.
    """
    check_count("max_pairs", max_pairs)
    if not len(rows):
        return []
    launches = [_read(row, index, max_pairs) for index, row in enumerate(rows)]
    judged = _judge(rows, launches, max_pairs, len(rows))
    # A zero or negative value changes the scale of its row, which must not undo an earlier decision.
    prefixes = {index: pairs for index, sides in enumerate(launches) if (pairs := _positive_pairs(*sides))}
    if prefixes:
        early = _judge([rows[index] for index in prefixes], list(prefixes.values()), max_pairs, len(rows))
        for index, judgement in zip(prefixes, early, strict=True):
            if not judgement.remeasure:
                judged[index] = judgement
    return judged


def _positive_pairs(base: Launches, head: Launches) -> tuple[Launches, Launches] | None:
    """The pairs before the first value that has no logarithm, where there is one and they may decide."""
    if len(base) <= MIN_PAIRS:
        return None
    first = next((at for at, pair in enumerate(zip(base, head, strict=True)) if min(map(min, pair)) <= 0), 0)
    return (base[:first], head[:first]) if first >= MIN_PAIRS else None


def _judge(
    rows: Sequence[PairedRow], launches: list[tuple[Launches, Launches]], max_pairs: int, table_rows: int
) -> list[Judgement]:
    samples = take_samples(launches)
    counts = np.array([len(base) for base, _ in launches])
    judged = {at: _one_pair(rows[at], samples, at, max_pairs) for at in np.flatnonzero(counts == 1).tolist()}
    has_min_effect = np.array([row.min_effect > 0 for row in rows])
    waiting = counts > 1
    pairs = 1
    while waiting.any():
        pairs += 1
        at = np.flatnonzero(waiting)
        look = take_look(samples, at, pairs, max_pairs, table_rows)
        # Most rows plainly need their next pair, and to say so in full would take most of the time.
        may_end = (counts[at] == pairs) | look.exact | look.flagged | look.settled | has_min_effect[at]
        for k in np.flatnonzero(may_end).tolist():
            index = int(at[k])
            judged[index] = _conclude(rows[index], samples.scales[index], look, k, max_pairs)
            waiting[index] = judged[index].remeasure and counts[index] > pairs
    return [judged[index] for index in range(len(rows))]


def _read(row: PairedRow, index: int, max_pairs: int) -> tuple[Launches, Launches]:
    try:
        check_better(row.better)
        check_fraction("min_effect", row.min_effect)
        count = min(len(row.base), len(row.head), max_pairs)
    except TypeError:
        raise ValueError(f"row {index}: base and head must each be a list of launches") from None
    except ValueError as error:
        raise ValueError(f"row {index}: {error}") from None
    if not count:
        raise ValueError(f"row {index}: base and head each need at least one launch")
    return row.base[:count], row.head[:count]


def _one_pair(row: PairedRow, samples: Samples, index: int, max_pairs: int) -> Judgement:
    """One pair knows nothing of noise."""
    base, head = float(samples.base[index, 0]), float(samples.head[index, 0])
    judgement = judge_threshold(base, head, row.better, max(THRESHOLD, row.min_effect))
    if max_pairs == 1:
        return judgement
    return replace(judgement, outcome="unsure", remeasure=True, detectable=None, rule="pairs")


def _conclude(row: PairedRow, scale: Scale, look: Look, k: int, max_pairs: int) -> Judgement:
    """For row `k` of the look."""
    pairs = look.base.shape[1]
    if look.exact[k]:
        return judge_exact(float(look.base[k, 0]), float(look.head[k, 0]), row.better, row.min_effect, pairs)
    distance, width = float(look.distance[k]), float(look.margins.interval[k])
    base = median(look.base[k])
    head = median(look.head[k]) if look.vanished[k] else scale.shifted(base, distance)
    change = relative_change(base, head)
    low, high = scale.interval(base, None if look.vanished[k] else change, distance - width, distance + width)

    outcome: Outcome | None = None
    if look.may_decide and surely_within(row.min_effect, low, high):
        outcome = "unchanged"
    elif look.flagged[k] and reaches(row.min_effect, change):
        outcome = moved(0, distance, row.better)
    elif look.settled[k] or pairs == max_pairs:
        is_large = abs(change or 0) >= max(_TOO_LARGE_FOR_UNCHANGED, row.min_effect)
        outcome = "unsure" if abs(distance) > width or look.vanished[k] or is_large else "unchanged"
    worse = float(look.margins.visible[k]) * (1 if row.better == "lower" else -1)
    return Judgement(
        outcome=outcome or "unsure",
        remeasure=outcome is None,
        base=base,
        head=head,
        change=change,
        low=low,
        high=high,
        detectable=detectable(row.min_effect, scale.change(base, worse)) if look.may_decide else None,
        rule="pairs",
        evidence=pairs,
    )
