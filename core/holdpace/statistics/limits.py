"""How far from its baseline a row must lie before it is suspect, and before it is flagged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holdpace.statistics.baseline import baselines, habitual_height
from holdpace.statistics.exact import is_exact
from holdpace.statistics.noise import MAX_HISTORY
from holdpace.statistics.robust import Floats, median
from holdpace.statistics.scale import LOGARITHMS, Scale, place

# What survives three looks is a slow day of the machine, and a fourth look would share it.
MOST_LOOKS = 3
# These are in units of noise, and were set on real histories (docs/method.md), whose tails no
# normal law describes. Every look must lie beyond this,
_SUSPECT = 1.3
# and the middle one of 1, 2 or 3 looks beyond this.
_FLAG = (8.0, 3.5, 2.2)
# Half the interval after 1, 2 or 3 looks.
_WIDTH = (3.0, 2.4, 2.0)
# The limits hold for a table of this many rows. They grow as a power of the rows, as the largest
# of many heavy-tailed values does.
_USUAL_ROWS = 43
_GROWTH = 0.15
# A smaller table keeps its spare false alarms as a margin.
_FEWEST_ROWS = 20
_HABIT = 0.5


class Side(NamedTuple):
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
    up: Side
    down: Side
    widths: list[float]
    """Half the interval after each look."""


def learn_limits(pasts: Sequence[Floats], looks: int, table_rows: int) -> list[Limits | None]:
    """None for a series with no noise."""
    if not pasts:
        return []
    values = np.full((len(pasts), MAX_HISTORY), np.nan)
    for row, past in zip(values, pasts, strict=True):
        row[-len(past) :] = past
    positions, scales = _positions(values)
    found = baselines(positions)
    growth = (max(table_rows, _FEWEST_ROWS) / _USUAL_ROWS) ** _GROWTH
    margin = _FLAG[looks - 1] * growth * found.noise

    sides = []
    for way, edge in ((1, found.highest), (-1, found.lowest)):
        level = way * found.level
        doubt = way * edge - level
        habit = habitual_height(way * positions, level + found.noise, min(looks, 2)) - level
        flag = np.maximum(doubt + margin, habit + _HABIT * margin)
        suspect = doubt + _SUSPECT * found.noise
        sides.append(map(Side._make, np.column_stack([doubt, suspect, flag]).tolist()))
    widths = np.minimum(np.outer(found.noise, _WIDTH), margin[:, None]).tolist()

    limits: list[Limits | None] = []
    for past, exact, scale, points, up, down, width in zip(
        pasts, is_exact(values), scales, found.points, sides[0], sides[1], widths, strict=True
    ):
        base = median(past[-points:])
        limits.append(None if exact else Limits(scale, base, scale.position(base), up, down, width))
    return limits


def _positions(values: Floats) -> tuple[Floats, list[Scale]]:
    positions = np.log(np.where(values <= 0, 1, values))
    scales = [LOGARITHMS] * len(values)
    for row in np.flatnonzero((values <= 0).any(axis=1)):
        positions[row], scales[row] = place(values[row])
    return positions, scales
