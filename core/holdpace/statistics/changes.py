"""Finding the steps in a series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holdpace.statistics.candidates import SPIKE, candidates
from holdpace.statistics.checks import with_gaps
from holdpace.statistics.exact import differs, is_exact
from holdpace.statistics.judgement import relative_change
from holdpace.statistics.robust import Floats, median, running_median
from holdpace.statistics.scale import place
from holdpace.statistics.slopes import is_slope, without_slopes
from holdpace.statistics.steps import is_step, least_score, locate

# A step is judged on at most this many points on each side. Further off, wander outweighs noise.
_REACH = 64
# Dropping a candidate widens the view of its neighbours. A few rounds settle that.
_MOST_ROUNDS = 6
# A machine has bad days: a level that is left again must have held for this many points.
_LASTING = 6
# A series is back where it was if less than this share of the excursion remains.
_BACK = 0.2
# A series with at most this share of spikes, such as commits that were reverted, may still be exact.
_FEW_SPIKES = 0.05
# Fewer points cannot hold two levels that both outlast a spike.
_FEWEST_POINTS = 2 * SPIKE + 1


@dataclass(frozen=True, slots=True)
class Change:
    index: int
    """The first point of the new level. Gaps count."""
    before: float
    after: float
    change: float | None
    """after / before - 1, or None where `before` is zero or negative."""


def find_changes(values: Sequence[float | None]) -> list[Change]:
    """The steps in a series, oldest first. None and NaN are gaps. Spikes and slopes are not steps."""
    series = with_gaps("values", values)
    present = np.flatnonzero(~np.isnan(series))
    series = series[present]
    if len(series) < 2:
        return []
    splits = _steps(series)
    changes = []
    for start, split, end in zip([0, *splits], splits, [*splits[1:], len(series)], strict=False):
        before = median(series[max(start, split - _REACH) : split])
        after = median(series[split : min(end, split + _REACH)])
        changes.append(Change(int(present[split]), before, after, relative_change(before, after)))
    return changes


def _steps(series: Floats) -> list[int]:
    if is_exact(series[None])[0]:
        return _exact_steps(series)
    smooth = running_median(series, SPIKE)
    if differs(smooth, series).mean() <= _FEW_SPIKES and is_exact(smooth[None])[0]:
        return _lasting(place(smooth)[0], _exact_steps(smooth))
    return _noisy_steps(series)


def _exact_steps(series: Floats) -> list[int]:
    """A lone first or last value may be a spike whose other side is not in view."""
    steps = np.flatnonzero(differs(series[1:], series[:-1])) + 1
    return [step for step in steps.tolist() if 1 < step < len(series) - 1]


def _noisy_steps(series: Floats) -> list[int]:
    if len(series) < _FEWEST_POINTS:
        return []
    positions, _ = place(series)
    splits = candidates(positions)
    for _ in range(_MOST_ROUNDS):
        kept = _confirmed(positions, splits)
        if kept == splits:
            break
        splits = kept
    return without_slopes(positions, _lasting(positions, splits))


def _lasting(positions: Floats, splits: list[int]) -> list[int]:
    """Leave out brief levels that end where they began, and one whose beginning is not in view."""
    dropped = {split for split in splits if split < _LASTING}
    for earlier, start, end, later in zip(
        [0, *splits], splits, splits[1:], [*splits[2:], None], strict=False
    ):
        if end - start < _LASTING and start not in dropped:
            before, after = positions[earlier:start][-_REACH:], positions[end:later][:_REACH]
            level = median(before)
            if abs(median(after) - level) < _BACK * abs(median(positions[start:end]) - level):
                dropped |= {start, end}
    return [split for split in splits if split not in dropped]


def _confirmed(positions: Floats, splits: list[int]) -> list[int]:
    """Test each split between its neighbours, and move it to where it fits best."""
    kept: list[int] = []
    score = least_score(len(positions))
    for split, following in zip(splits, [*splits[1:], len(positions)], strict=False):
        previous = kept[-1] if kept else 0
        if split <= previous:
            continue
        start, end = max(previous, split - _REACH), min(following, split + _REACH)
        best = start + locate(positions[start:end], split - start)
        stands = is_step(positions[start:end], best - start, score, end == len(positions))
        # A gentle slope shows only from afar.
        if stands and not is_slope(positions[previous:following], best - previous):
            kept.append(best)
    return kept
