"""The overall trend: one line that sums up all gated series of a testbed."""

import numpy as np

from holdpace.statistics.robust import Floats
from holdpace_service.history.window import Window

# Keeps the exponential finite.
_LARGEST_LOG = 700.0


def overall_trend(window: Window) -> Floats:
    """For each column, how many times better the gated series are than at the first: a geometric mean.

    It is chained from the steps of the series that exist on both sides of each step. So a benchmark that
    comes or goes does not move it, and a gap holds a series at its last value.
    """
    rows = [at for at, each in enumerate(window.series) if each.gated and not each.archived]
    values = window.values[rows]
    values[values <= 0] = np.nan
    present = ~np.isnan(values)
    signs = np.array([1.0 if window.series[at].key.better == "higher" else -1.0 for at in rows])
    # The last column in which each series has a value, or -1.
    last_columns = np.where(present, np.arange(len(window.columns), dtype=np.int32), -1).max(
        axis=1, initial=-1
    )
    steps, latest = np.zeros(len(window.columns)), np.full(len(rows), np.nan)
    for column, logs in enumerate(np.log(values.T, order="C") * signs):
        if spanning := np.count_nonzero(~np.isnan(latest) & (last_columns >= column)):
            steps[column] = np.nansum(logs - latest) / spanning
        latest = np.where(np.isnan(logs), latest, logs)
    trend: Floats = np.exp(np.clip(np.cumsum(steps), -_LARGEST_LOG, _LARGEST_LOG))
    return trend
