"""Finding the steps in a series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holdpace.statistics.candidates import SPIKE, candidates
from holdpace.statistics.checks import with_gaps
from holdpace.statistics.exact import differs, is_exact
from holdpace.statistics.judgement import relative_change
from holdpace.statistics.robust import Floats, median
from holdpace.statistics.scale import place
from holdpace.statistics.steps import is_step, locate

# A step is judged on at most this many points on each side. Further off, wander outweighs noise.
_REACH = 64
# Dropping a candidate widens the view of its neighbours. A few rounds settle that.
_MOST_ROUNDS = 6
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
    splits = _exact_steps(series) if is_exact(series[None])[0] else _noisy_steps(series)
    changes = []
    for start, split, end in zip([0, *splits], splits, [*splits[1:], len(series)], strict=False):
        before = median(series[max(start, split - _REACH) : split])
        after = median(series[split : min(end, split + _REACH)])
        changes.append(Change(int(present[split]), before, after, relative_change(before, after)))
    return changes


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
    return splits


def _confirmed(positions: Floats, splits: list[int]) -> list[int]:
    """Test each split between its neighbours, and move it to where it fits best."""
    kept: list[int] = []
    for split, following in zip(splits, [*splits[1:], len(positions)], strict=False):
        start, end = max(kept[-1] if kept else 0, split - _REACH), min(following, split + _REACH)
        if split <= start:
            continue
        stretch = positions[start:end]
        best = locate(stretch, split - start)
        if is_step(stretch, best, end == len(positions)):
            kept.append(start + best)
    return kept
