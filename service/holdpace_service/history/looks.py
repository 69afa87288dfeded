"""Which of a commit's looks gives its value. These are the rules of a comparison's base, for whole arrays."""

import numpy as np

from holdpace.statistics.robust import Bools, Floats, Ints


def settle(cells: Ints, runs: Ints, values: Floats, disturbed: Bools, max_looks: Ints) -> tuple[Ints, Ints]:
    """For each distinct cell, the index of its first look that counts, and of the one that gives its value.

    An undisturbed look replaces disturbed ones. The first says how many count. `runs` rise with arrival.
    """
    order = np.lexsort((runs, disturbed, cells))
    starts, sizes = _groups(cells[order])
    first = order[starts]
    head = np.repeat(first, sizes)
    number = np.arange(len(order)) - np.repeat(starts, sizes)
    counted = order[(number < max_looks[head]) & (disturbed[order] == disturbed[head])]

    # The median. Of two in the middle, the later.
    by_value = np.lexsort((values[counted], cells[counted]))
    starts, sizes = _groups(cells[counted])
    return first, counted[np.maximum(by_value[starts + (sizes - 1) // 2], by_value[starts + sizes // 2])]


def _groups(ordered: Ints) -> tuple[Ints, Ints]:
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return starts, np.diff(starts, append=len(ordered))
