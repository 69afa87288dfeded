"""Which looks count when a commit was measured more than once, and which of them gives its value.

A look is one measurement of a case. Comparisons and the stored history both choose by these functions, so a
chart shows the value that was judged. They take parallel arrays with an item for each look, because a history
has millions. `groups` holds a number from 0 that is equal for the looks of one case at one commit.
"""

import numpy as np

from holdpace.statistics.robust import Floats, Ints

# A look of higher precedence replaces those of lower. The value that it measured has no say in that.
SKIPPED, FAILED, DISTURBED, SOUND = range(4)


def counted_looks(groups: Ints, arrival: Ints, precedence: Ints, max_looks: Ints) -> tuple[Ints, Ints]:
    """The index of each group's first counted look, and the indexes of all counted looks.

    Only a group's looks of the highest precedence count. The first of them to arrive says how many do, so
    nobody can measure again until the result is green. Both arrays are ordered by group, then by arrival.
    """
    order = np.lexsort((arrival, -precedence, groups))
    starts, sizes = _spans(groups[order])
    first = order[starts]
    first_of_group = np.repeat(first, sizes)
    looks_before = np.arange(len(order)) - np.repeat(starts, sizes)
    counts = (looks_before < max_looks[first_of_group]) & (precedence[order] == precedence[first_of_group])
    return first, order[counts]


def median_looks(groups: Ints, values: Floats) -> Ints:
    """The index of the look that gives each group its value: the one with the median value.

    Of two in the middle it is the later, which was taken to check whether the earlier was a spike.
    The looks must be ordered by group, then by arrival.
    """
    by_value = np.lexsort((values, groups))
    starts, sizes = _spans(groups)
    later: Ints = np.maximum(by_value[starts + (sizes - 1) // 2], by_value[starts + sizes // 2])
    return later


def _spans(groups: Ints) -> tuple[Ints, Ints]:
    """Where each group starts in a sorted array, and its size."""
    sizes = np.bincount(groups)
    sizes = sizes[sizes > 0]
    return np.cumsum(sizes) - sizes, sizes
