"""Which rows have had enough pairs."""

from typing import NamedTuple

import numpy as np

from holdpace.statistics.exact import differs
from holdpace.statistics.margins import MIN_PAIRS, Margins, margins
from holdpace.statistics.robust import Bools, Floats, Ints
from holdpace.statistics.samples import Samples

# A row may stop early as unchanged once its interval lies within this much,
_RESOLUTION = 0.03
# unless it leans one way by more than this many standard errors, which more pairs may confirm.
_LEAN = 2.0
# A lean of less than this is not worth more pairs.
_LEAST_LEAN = 0.005


class Look(NamedTuple):
    """What the pairs so far say, with one entry a row."""

    base: Floats
    head: Floats
    distance: Floats
    """The mean difference."""
    margins: Margins
    may_decide: bool
    exact: Bools
    vanished: Bools
    """One side is always zero and the other never. No ratio describes that, and no noise explains it."""
    flagged: Bools
    settled: Bools


def take_look(samples: Samples, rows: Ints, pairs: int, max_pairs: int, table_rows: int) -> Look:
    seen = rows, slice(pairs)
    base, head, difference = samples.base[seen], samples.head[seen], samples.difference[seen]
    found = margins(difference, samples.total[seen], samples.block_variance[seen], max_pairs, table_rows)
    distance = difference.mean(axis=1)
    size = np.abs(distance)
    may_decide = pairs >= min(MIN_PAIRS, max_pairs)
    varies = differs(base, base[:, :1]) | differs(head, head[:, :1]) | (samples.unsteady[seen] > 0)
    rose, fell = (base == 0) & (head > 0) & (difference > 0), (head == 0) & (base > 0) & (difference < 0)
    vanished = _always(rose) | _always(fell)
    leans = size > np.maximum(_LEAN * found.error, _LEAST_LEAN)
    return Look(
        base=base,
        head=head,
        distance=distance,
        margins=found,
        may_decide=may_decide,
        exact=_always(~varies) & may_decide,
        vanished=vanished,
        flagged=((size > found.flag) | vanished) & may_decide,
        settled=(size + found.interval < _RESOLUTION) & ~leans & ~vanished & may_decide,
    )


def _always(holds: Bools) -> Bools:
    return np.asarray(holds.all(axis=1))
