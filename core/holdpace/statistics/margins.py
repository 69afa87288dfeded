"""How large a mean difference between pairs must be, with the error rate spent over rows and looks."""

from typing import NamedTuple

import numpy as np

from holdpace.statistics.robust import Floats
from holdpace.statistics.student import normal_limit, t_limit

# Two pairs give a variance with one degree of freedom, which says next to nothing.
MIN_PAIRS = 3
# The chance that a table of identical code gets a regressed row.
TABLE_ERROR = 0.01
# A smaller table keeps its spare error rate as a margin.
_FEWEST_ROWS = 4
# Small changes are decided at the last look, so it gets most of the error rate.
_LAST_LOOK_SHARE = 0.7
# The chance that an interval misses, at each end.
_INTERVAL_TAIL = 0.005
# Identical code in another checkout can differ by this much for good, through its layout in memory.
_LEAST_MARGIN = 0.005
# Launches that each fall on one of two levels can all agree by luck, one time in 4 for each pair,
# and t cannot see it. Until that luck is ruled out, only a change beyond the usual such gap ends a row early.
# Graphs of tiny kernels on an H200 have levels 10% to 12% apart.
_LUCK_OF_A_PAIR, _LEAST_EARLY_MARGIN = 1 / 4, 0.15
# The deviation of a pair whose launches each vary by 10%: more than a usable benchmark has.
_NOISE_CEILING = 0.14
# Where the noise is above that ceiling after all, the last look errs at most this many times as often.
_CEILING_RISK = 5


class Margins(NamedTuple):
    """One entry a row."""

    error: Floats
    """The standard error of the mean difference."""
    interval: Floats
    flag: Floats
    visible: Floats
    """A difference past this is flagged, or else gets the further pairs that rule out luck."""


def margins(
    difference: Floats, total: Floats, block_variance: Floats, max_pairs: int, table_rows: int
) -> Margins:
    """For arrays of [row, pair] with at least two pairs."""
    pairs = difference.shape[1]
    # Blocks only ever raise the variance: they know nothing of what differs from launch to launch.
    paired = np.maximum(difference.var(axis=1, ddof=1), block_variance.mean(axis=1) / 2)
    # Taken as unrelated, the launches give twice the degrees of freedom. What a pair shares only
    # raises this variance, so it is safe, and it is the sharper one where a pair shares little.
    apart = (paired + total.var(axis=1, ddof=1)) / 2
    paired_error, apart_error = np.sqrt(paired / pairs), np.sqrt(apart / pairs)

    def margin(tail: float) -> Floats:
        sharper: Floats = np.minimum(
            t_limit(tail / 2, pairs - 1) * paired_error, t_limit(tail / 2, 2 * pairs - 2) * apart_error
        )
        return sharper

    share = TABLE_ERROR * _share(pairs, max_pairs)
    flag = margin(share / max(table_rows, _FEWEST_ROWS))
    if pairs == max_pairs:
        # With few pairs t must allow for noise of any size, and would let a doubling pass.
        tail = share / table_rows / 2
        by_ceiling = normal_limit(tail) * _NOISE_CEILING / pairs**0.5
        by_sample = t_limit(_CEILING_RISK * tail, 2 * pairs - 2) * apart_error
        flag = np.minimum(flag, np.maximum(by_ceiling, by_sample))
    flag = visible = np.maximum(flag, _LEAST_MARGIN)
    if pairs < max_pairs and table_rows * _LUCK_OF_A_PAIR**pairs > TABLE_ERROR / 2:
        flag = np.maximum(flag, _LEAST_EARLY_MARGIN)
    return Margins(paired_error, np.clip(margin(_INTERVAL_TAIL), _LEAST_MARGIN, flag), flag, visible)


def _share(pairs: int, max_pairs: int) -> float:
    early_looks = max_pairs - MIN_PAIRS
    if early_looks <= 0:
        return 1.0
    return _LAST_LOOK_SHARE if pairs == max_pairs else (1 - _LAST_LOOK_SHARE) / early_looks
