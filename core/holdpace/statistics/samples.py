"""From the blocks of paired launches to one sample a pair."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holdpace.statistics.checks import measured
from holdpace.statistics.exact import differs
from holdpace.statistics.robust import Floats, Ints
from holdpace.statistics.scale import LOGARITHMS, Scale, unit_of

Launches = Sequence[Sequence[float]]
# The share of a pair's blocks that is dropped at each end, where disturbances land.
_TRIM = 0.25
# The interquartile range of normal noise with a deviation of 1.
_QUARTILES_OF_NORMAL = 1.349
# Values may span this factor, and their squares stay finite.
_WIDEST_RANGE = 1e30


@dataclass(frozen=True)
class Samples:
    """Arrays of [row, pair]. A row with fewer pairs than another ends in NaN."""

    scales: list[Scale]
    base: Floats
    head: Floats
    """The median block of each launch, as it was measured."""
    difference: Floats
    """Head less base on the row's scale, from blocks that ran side by side."""
    total: Floats
    """Head plus base on the row's scale."""
    block_variance: Floats
    """What the scatter of the blocks alone adds to the variance of `difference`."""
    unsteady: Floats
    """1 where the blocks of either launch differ among themselves, else 0."""


def take_samples(rows: Sequence[tuple[Launches, Launches]]) -> Samples:
    """Each row has as many launches of its base as of its head."""
    groups = _read(rows)
    units = np.full(len(rows), np.nan)
    for places, blocks in groups:
        for row in np.unique(places[0][(blocks <= 0).any(axis=(1, 2))]):
            units[row] = _unit(*rows[row])
    columns = np.full((6, len(rows), max(len(base) for base, _ in rows)), np.nan)
    for (row, pair), blocks in groups:
        linear = ~np.isnan(units[row])
        positions = np.log(np.where(blocks > 0, blocks, 1))
        positions[linear] = blocks[linear] / units[row[linear], None, None]
        columns[:, row, pair] = _summarise(blocks, positions)
    return Samples([LOGARITHMS if np.isnan(unit) else Scale(float(unit)) for unit in units], *columns)


def _unit(base: Launches, head: Launches) -> float:
    """From the first pairs alone where it can be, so that later pairs do not move a decided row."""
    first = np.concatenate([*base[:2], *head[:2]], dtype=float)
    every = np.concatenate([*base, *head], dtype=float)
    fits = np.abs(first).max() > np.abs(every).max() / _WIDEST_RANGE
    return unit_of(first if fits else every)


def _read(rows: Sequence[tuple[Launches, Launches]]) -> list[tuple[Ints, Floats]]:
    """Pairs with as many blocks share an array of [pair, side, block], beside their rows and indices."""
    places, values = defaultdict(list), defaultdict(list)
    try:
        for row, sides in enumerate(rows):
            for pair, (base, head) in enumerate(zip(*sides, strict=True)):
                # A block with no partner ran at another time, and is left out.
                count = min(len(base), len(head))
                places[count].append((row, pair))
                values[count].append((base, head) if len(base) == len(head) else (base[:count], head[:count]))
        groups = [(np.array(places[count]).T, np.array(values[count], dtype=float)) for count in places]
        if all(blocks.ndim == 3 and blocks.size and np.isfinite(blocks).all() for _, blocks in groups):
            return groups
    except (TypeError, ValueError, OverflowError):
        pass
    # Checking launch by launch is slow, so it is done only to name the fault.
    for row, sides in enumerate(rows):
        for name, launches in zip(("base", "head"), sides, strict=True):
            for pair, launch in enumerate(launches):
                measured(f"row {row}: launch {pair} of the {name}", launch)
    raise ValueError("base and head must each be a list of launches, and a launch a list of numbers")


def _summarise(blocks: Floats, positions: Floats) -> tuple[Floats, ...]:
    count = blocks.shape[-1]
    # The lower median is a value that was measured, which keeps counts whole.
    base, head = np.sort(blocks)[..., (count - 1) // 2].T
    unsteady = np.asarray(differs(blocks, blocks[..., :1]).any(axis=(1, 2)), float)
    cut = int((count + 1) * _TRIM)
    differences = np.sort(positions[:, 1] - positions[:, 0])[:, cut : count - cut]
    totals = np.sort(positions[:, 1] + positions[:, 0])[:, cut : count - cut]
    deviation = (differences[:, -1] - differences[:, 0]) / _QUARTILES_OF_NORMAL
    return base, head, differences.mean(axis=1), totals.mean(axis=1), deviation**2 / count, unsteady
