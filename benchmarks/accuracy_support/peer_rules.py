"""Other tools' rules for one new value, written from their documentation. The tools themselves are not run.

Each rule takes a row and the number of rows in its table, and says whether the first look is a regression.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import stdtrit

from accuracy_support.histories import Flags, Floats
from holdpace import HistoryRow

PeerRule = Callable[[HistoryRow, int], bool]


def fixed_threshold(row: HistoryRow, _rows: int) -> bool:
    """Flag a value that is more than 3% worse than the last one."""
    last = float(_past(row)[-1])
    return _worse_by(row, last) > 0.03 * last


def conbench(row: HistoryRow, _rows: int) -> bool:
    """Flag a lookback z-score over 5 (Conbench's docs/pages/lookback_zscore.md).

    Nobody marks the history's real steps here, as Conbench's users may, so those widen its limit.
    """
    past = _past(row)[-100:]
    past = past[~_conbench_outliers(past)]
    running_mean = past.cumsum() / np.arange(1, len(past) + 1)
    return _worse_by(row, running_mean[-1]) > 5 * float(np.std(past - running_mean, ddof=1))


def _conbench_outliers(past: Floats) -> Flags:
    """Mark each point that is both reached and left by a jump of over 5 trimmed deviations.

    The documentation leaves this step out. It follows conbench/entities/history.py, but takes the deviation
    from the whole window.
    """
    moves = np.diff(past)
    low, high = np.percentile(moves, [5, 95])
    usual = moves[(low <= moves) & (moves <= high)]
    is_jump = abs(moves - usual.mean()) > 5 * usual.std(ddof=1)
    return np.pad(is_jump[:-1] & is_jump[1:], 1)


def bencher_by_row(row: HistoryRow, _rows: int) -> bool:
    """Flag a value beyond Bencher's `t_test` boundary of 0.99 over 64 points, for each row alone."""
    return bencher_by_table(row, 1)


def bencher_by_table(row: HistoryRow, rows: int) -> bool:
    """The same boundary for a whole report, as at BMF version 1. We share its 1% evenly among the rows."""
    past = _past(row)[-64:]
    return _worse_by(row, past.mean()) > _t_quantile(len(past) - 1, 1 - 0.01 / rows) * float(past.std(ddof=1))


def rustc_perf(row: HistoryRow, _rows: int) -> bool:
    """Flag a change above Q3 + 3 IQR of the last 30 changes (rustc-perf's docs/comparison-analysis.md)."""
    past = _past(row)[-31:]
    first, third = np.percentile(abs(np.diff(past)) / past[:-1], [25, 75])
    return bool(_worse_by(row, past[-1]) / past[-1] > third + 3 * (third - first))


@cache
def _t_quantile(degrees: int, probability: float) -> float:
    return float(stdtrit(degrees, probability))


def _past(row: HistoryRow) -> Floats:
    return np.asarray(row.past, float)


def _worse_by(row: HistoryRow, level: float) -> float:
    """How much worse the first look is than `level`. The rounding error of a mean is no difference."""
    difference = level - row.new[0] if row.better == "higher" else row.new[0] - level
    return float(difference - 1e-12 * level)


PEER_RULES: dict[str, PeerRule] = {
    "Fixed 3%": fixed_threshold,
    "Conbench": conbench,
    "Bencher, by row": bencher_by_row,
    "Bencher, by table": bencher_by_table,
    "rustc-perf": rustc_perf,
}
