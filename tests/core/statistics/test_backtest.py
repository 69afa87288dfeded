"""Replaying a history by the learned rule and by the fixed one."""

import numpy as np
import pytest

from holdpace.statistics.backtest import SLOWDOWNS, BacktestSeries, backtest


def history(series, commits, better="lower"):
    values = np.random.default_rng(0).lognormal(0, 0.015, (series, commits))
    return [BacktestSeries(row.tolist(), better) for row in values]


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_the_learned_rule_beside_the_fixed_one(better):
    result = backtest(history(20, 50, better))
    assert (result.series, result.tables, result.rows > 0) == (20, 40, True)
    assert result.rows + result.left_out == 20 * 40
    assert result.learned.false_tables.share <= 0.1
    assert result.fixed.false_tables.share >= 0.6
    caught = [result.learned.caught[size].share for size in SLOWDOWNS]
    assert caught == sorted(caught)
    assert caught[0] < 0.1 < 0.95 < caught[-1]


def test_a_real_change_is_no_false_alarm():
    result = backtest([BacktestSeries([100] * 20 + [None] * 3 + [150] * 20, "lower")])
    assert result.left_out
    assert result.learned.false_rows.count == result.fixed.false_rows.count == 0
    assert result.learned.caught[0.01].share == 1
    assert result.fixed.caught[0.03].share == 0


@pytest.mark.parametrize("series", [[], history(3, 10), [BacktestSeries([None] * 50, "lower")]])
def test_too_short(series):
    result = backtest(series)
    assert (result.rows, result.points_needed, result.learned.false_tables.share) == (0, 11, None)


def test_just_long_enough():
    assert backtest(history(1, 9), max_looks=1).rows == 1


def test_bad_arguments():
    with pytest.raises(ValueError, match="max_looks"):
        backtest([], 0)
    with pytest.raises(ValueError, match="better"):
        backtest([BacktestSeries([1.0], "less")])
