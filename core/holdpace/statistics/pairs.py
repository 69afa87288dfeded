"""Judging a base and a head that were measured side by side. A pair of launches is one sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdpace.statistics.checks import check_better, check_count, check_fraction
from holdpace.statistics.exact import differs, judge_exact
from holdpace.statistics.judgement import Better, Judgement, Outcome, moved, relative_change
from holdpace.statistics.margins import MIN_PAIRS, margins
from holdpace.statistics.robust import Ints, median
from holdpace.statistics.samples import Launches, Samples, take_samples
from holdpace.statistics.threshold import THRESHOLD, judge_threshold

__all__ = ["MIN_PAIRS", "PairedRow", "judge_pairs"]

# A row may stop early as unchanged once its interval lies within this much,
_RESOLUTION = 0.03
# unless it leans one way by more than this many standard errors, which more pairs may confirm.
_LEAN = 2.0
# A lean of less than this is not worth more pairs.
_LEAST_LEAN = 0.005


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
    samples = take_samples(launches)
    counts = np.array([len(base) for base, _ in launches])
    judged = {
        index: _one_pair(rows[index], samples, index, max_pairs)
        for index in np.flatnonzero(counts == 1).tolist()
    }
    waiting = counts > 1
    for pairs in range(2, counts.max() + 1):
        for index, judgement in _look(rows, samples, np.flatnonzero(waiting), counts, pairs, max_pairs):
            judged[index] = judgement
            waiting[index] = judgement.remeasure and counts[index] > pairs
        if not waiting.any():
            break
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


def _look(
    rows: Sequence[PairedRow], samples: Samples, at: Ints, counts: Ints, pairs: int, max_pairs: int
) -> Iterator[tuple[int, Judgement]]:
    """Judge the first `pairs` pairs of the rows `at`. Rows that plainly need their next are skipped."""
    base, head, difference = (
        samples.base[at, :pairs],
        samples.head[at, :pairs],
        samples.difference[at, :pairs],
    )
    found = margins(
        difference, samples.total[at, :pairs], samples.block_variance[at, :pairs], max_pairs, len(rows)
    )
    mean = difference.mean(axis=1)
    size = np.abs(mean)
    enough = pairs >= min(MIN_PAIRS, max_pairs)
    exact = np.count_nonzero(differs(base, base[:, :1]) | differs(head, head[:, :1]), axis=1) == 0
    # A side that is always zero beside one that never is: no ratio describes that, and no noise.
    vanished = ((base == 0).all(axis=1) & (head > 0).all(axis=1)) | (
        (head == 0).all(axis=1) & (base > 0).all(axis=1)
    )
    flagged = (size > found.flag) | vanished
    settled = (size + found.interval < _RESOLUTION) & (size <= np.maximum(_LEAN * found.error, _LEAST_LEAN))
    has_min_effect = np.array([rows[index].min_effect > 0 for index in at])
    worth_judging = (counts[at] == pairs) | (enough & (exact | flagged | settled | has_min_effect))
    for k in np.flatnonzero(worth_judging).tolist():
        index = int(at[k])
        row = rows[index]
        if enough and exact[k]:
            yield index, judge_exact(float(base[k, 0]), float(head[k, 0]), row.better, row.min_effect, pairs)
            continue
        scale, distance, width = samples.scales[index], float(mean[k]), float(found.interval[k])
        old = median(base[k])
        new = median(head[k]) if vanished[k] else scale.value(scale.position(old) + distance)
        change = relative_change(old, new)
        low, high = (
            (None, None) if vanished[k] else scale.interval(old, change, distance - width, distance + width)
        )
        outcome: Outcome | None = None
        if not enough:
            pass
        elif low is not None and high is not None and -row.min_effect < low <= high < row.min_effect:
            outcome = "unchanged"
        elif flagged[k] and (change is None or abs(change) >= row.min_effect):
            outcome = moved(0, distance, row.better)
        elif settled[k] or pairs == max_pairs:
            outcome = "unchanged" if size[k] <= width else "unsure"
        worse = scale.change(old, float(found.flag[k]) * (1 if row.better == "lower" else -1))
        yield (
            index,
            Judgement(
                outcome=outcome or "unsure",
                remeasure=outcome is None,
                base=old,
                head=new,
                change=change,
                low=low,
                high=high,
                detectable=max(abs(worse), row.min_effect) if enough and worse is not None else None,
                rule="pairs",
                evidence=pairs,
            ),
        )
