"""How far from its baseline a row must lie before it is suspect, and before it is flagged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holdpace.statistics.baseline import baselines, habitual_height, last_points
from holdpace.statistics.exact import is_exact
from holdpace.statistics.noise import MAX_HISTORY, learn_noise
from holdpace.statistics.robust import Floats, medians, quantile
from holdpace.statistics.scale import LOGARITHMS, Scale, place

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
        positions[row], scales[row] = place(values[row])
    return positions, scales
