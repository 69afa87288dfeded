"""One line for a whole testbed."""

import numpy as np

from holdpace.statistics.robust import Floats
from holdpace_service.history.window import Window

# Keeps the exponential finite.
_FURTHEST = 700.0


def overall_trend(window: Window) -> Floats:
    """For each column, how many times better the gated series are than at the first: a geometric mean.

    It is chained from the steps of the series that exist on both sides of each step. So a benchmark that
    comes or goes does not move it, and a gap holds a series at its last value.
    """
    rows = [at for at, each in enumerate(window.series) if each.gated and not each.archived]
    values = window.values[rows]
    values[values <= 0] = np.nan
    present = ~np.isnan(values)
    ways = np.array([1.0 if window.series[at].key.better == "higher" else -1.0 for at in rows])
    lasts = (
        np.where(present.any(axis=1), len(window.columns) - 1 - present[:, ::-1].argmax(axis=1), -1)
        if rows
        else ways
    )
    steps, held = np.zeros(len(window.columns)), np.full(len(rows), np.nan)
    for column, logs in enumerate(np.log(values.T, order="C") * ways):
        if spanning := np.count_nonzero(~np.isnan(held) & (lasts >= column)):
            steps[column] = np.nansum(logs - held) / spanning
        held = np.where(np.isnan(logs), held, logs)
    trend: Floats = np.exp(np.clip(np.cumsum(steps), -_FURTHEST, _FURTHEST))
    return trend
