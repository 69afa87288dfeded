"""The history rule, one behaviour at a time. test_error_rates.py has its error rates."""

import numpy as np
import pytest

from holdpace import HistoryRow, judge_history
from holdpace.statistics import MIN_HISTORY, judge_threshold


def noisy(count, level=100.0, noise=0.01, seed=0):
    return (level * np.random.default_rng(seed).lognormal(0, noise, count)).tolist()


def judge(past, new, better="lower", max_looks=3, min_effect=0.0):
    return judge_history([HistoryRow(past, new, better, min_effect)], max_looks)[0]


@pytest.mark.parametrize(
    ("value", "better", "outcome"),
    [
        (110, "lower", "regressed"),
        (110, "higher", "improved"),
        (90, "lower", "improved"),
        (90, "higher", "regressed"),
        (100.2, "lower", "unchanged"),
    ],
)
def test_direction(value, better, outcome):
    judged = judge(noisy(50), [value] * 3, better)
    assert (judged.outcome, judged.remeasure, judged.rule, judged.evidence) == (outcome, False, "history", 50)
    assert judged.low < value / 100 - 1 < judged.high


def test_a_suspect_asks_for_every_look_and_a_quiet_row_for_none():
    assert [judge(noisy(50), [110] * looks).remeasure for looks in (1, 2, 3)] == [True, True, False]
    assert judge(noisy(50), [110]).outcome == "unsure"
    assert not judge(noisy(50), [100]).remeasure


def test_a_spike_is_cleared_by_the_next_look():
    judged = judge(noisy(50), [150, 100])
    assert (judged.outcome, judged.remeasure, judged.head) == ("unchanged", False, 100)


def test_two_slow_looks_of_three_are_unsure():
    judged = judge(noisy(50), [110, 110, 100])
    assert (judged.outcome, judged.remeasure) == ("unsure", False)


def test_nobody_reruns_until_green():
    assert judge(noisy(50), [110] * 3 + [100] * 9).outcome == "regressed"
    assert judge(noisy(50), [130, 100, 100], max_looks=1).outcome == "regressed"


def test_one_look_is_far_stricter():
    judged = judge(noisy(50), [104.5], max_looks=1)
    assert (judged.outcome, judged.remeasure) == ("unsure", False)
    assert judged.detectable > 2 * judge(noisy(50), [104.5] * 3).detectable


@pytest.mark.parametrize("max_looks", [1, 2, 3])
@pytest.mark.parametrize(("better", "way"), [("lower", 1), ("higher", -1)])
def test_detectable_is_where_flagging_begins(max_looks, better, way):
    quiet = judge(noisy(50), [100], better, max_looks)
    for share, flagged in ((0.99, False), (1.01, True)):
        value = quiet.base * (1 + way * share * quiet.detectable)
        assert (judge(noisy(50), [value] * 3, better, max_looks).outcome == "regressed") == flagged


@pytest.mark.parametrize("since", [1, 2, 3, 5, 9, 20])
@pytest.mark.parametrize("max_looks", [1, 3])
def test_a_base_that_was_already_slow_is_not_blamed(since, max_looks):
    for seed in range(10):
        past = noisy(50, seed=seed) + noisy(since, 110, seed=seed + 100)
        judged = judge(past, noisy(3, 110, seed=seed + 200), max_looks=max_looks)
        assert judged.outcome in ("unchanged", "unsure")
        assert judged.base == pytest.approx(110, rel=0.04)


@pytest.mark.parametrize("since", [1, 2, 3, 5, 9, 20])
@pytest.mark.parametrize("max_looks", [1, 3])
def test_undoing_a_recent_improvement_is_caught(since, max_looks):
    judged = judge(noisy(50) + noisy(since, 80, seed=1), noisy(3, seed=2), max_looks=max_looks)
    assert judged.outcome == "regressed"
    assert judged.change == pytest.approx(0.25, abs=0.05)


def test_a_slowdown_of_the_whole_table_is_one():
    rows = [HistoryRow(noisy(40, seed=seed), noisy(3, 110, seed=seed + 50), "lower") for seed in range(43)]
    assert {judged.outcome for judged in judge_history(rows)} == {"regressed"}


def test_a_larger_table_asks_for_more():
    row = HistoryRow(noisy(50), [100], "lower")
    few, many = judge_history([row] * 10), judge_history([row] * 1000)
    assert len(set(many)) == 1
    assert many[0].detectable > few[0].detectable


@pytest.mark.parametrize("dwell", [1, 2, 6])
@pytest.mark.parametrize("max_looks", [1, 3])
def test_the_other_level_of_a_two_level_series_is_no_regression(dwell, max_looks):
    past = np.array(noisy(63, noise=0.003)) * np.where(np.arange(63)[::-1] // dwell % 3 == 2, 1.2, 1)
    assert judge(past, [120] * 3, max_looks=max_looks).outcome != "regressed"
    assert judge(past, [400] * 3, max_looks=max_looks).outcome == "regressed"


def test_one_tick_of_a_coarse_timer_is_no_regression():
    past = [10, 10, 11, 10, 10, 10, 11, 11, 10, 10] * 4
    assert judge(past, [11] * 3).outcome != "regressed"
    assert judge(past, [14] * 3).outcome == "regressed"


@pytest.mark.parametrize("past", [[1000] * 20, [500] * 19 + [1000], [2000] * 10 + [900] * 5 + [1000] * 5])
def test_an_exact_series_shows_any_change(past):
    judged = judge(past, [1001], max_looks=1)
    assert (judged.outcome, judged.rule, judged.base) == ("regressed", "exact", 1000)
    assert judged.low == judged.change == judged.high
    assert judge(past, [1000]).outcome == "unchanged"
    assert judge(past, [1001]).remeasure
    assert judge(past, [1001] * 3, min_effect=0.01).outcome == "unchanged"


def test_rounding_is_no_change():
    assert judge([0.3] * 20, [0.1 + 0.2], max_looks=1).outcome == "unchanged"


@pytest.mark.parametrize("max_looks", [1, 3])
@pytest.mark.parametrize("count", [1, 30])
def test_zeros(count, max_looks):
    assert judge([0] * count, [0] * 3, "lower", max_looks).outcome == "unchanged"
    risen = judge([0] * count, [1e-9] * 3, "lower", max_looks)
    assert (risen.outcome, risen.change) == ("regressed", None)
    fallen = judge(noisy(count, noise=0.2), [0] * 3, "higher", max_looks)
    assert (fallen.outcome, fallen.change) == ("regressed", -1)


def test_negative_values():
    past = [-value for value in noisy(40)]
    assert judge(past, [-100] * 3).outcome == "unchanged"
    judged = judge(past, [-80] * 3)
    assert (judged.outcome, judged.change, judged.low) == ("regressed", None, None)


@pytest.mark.parametrize("level", [1e-300, 1e300])
def test_magnitude_does_not_matter(level):
    usual, judged = judge(noisy(40), [110] * 3), judge(noisy(40, level), [1.1 * level] * 3)
    assert judged.outcome == "regressed"
    assert (judged.low, judged.high) == pytest.approx((usual.low, usual.high))


def test_gaps_are_absent_points():
    past = noisy(30)
    assert judge([None, *past[:9], float("nan"), *past[9:], None], [110] * 3) == judge(past, [110] * 3)


def test_min_effect():
    past = noisy(50, noise=0.002)
    small = judge(past, [102], min_effect=0.05)
    assert (small.outcome, small.remeasure, small.detectable) == ("unchanged", False, 0.05)
    assert judge(past, [104.9] * 3, min_effect=0.05).outcome == "unsure"
    assert judge(past, [106] * 3, min_effect=0.05).outcome == "regressed"


@pytest.mark.parametrize(
    ("head", "outcome"), [(103, "unchanged"), (97, "unchanged"), (103.01, "regressed"), (96.9, "improved")]
)
def test_a_short_history_gets_the_threshold(head, outcome):
    assert judge([100], [head], max_looks=1) == judge_threshold(100, head, "lower")
    judged = judge([50] * (MIN_HISTORY - 2) + [100], [head] * 3)
    assert (judged.outcome, judged.rule, judged.detectable) == (outcome, "threshold", 0.03)
    assert judge([100], [head]).remeasure == (outcome != "unchanged")


def test_looks_that_disagree_under_the_threshold():
    assert judge([100], [110, 101]).outcome == "unchanged"
    assert judge([100], [110, 90, 90]).outcome == "unsure"


def test_no_past_and_no_rows():
    judged = judge([], [5])
    assert (judged.outcome, judged.remeasure, judged.change, judged.evidence) == ("unsure", False, None, 0)
    assert judge_history([]) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"new": []}, "row 0: new holds no value"),
        ({"new": [float("nan")]}, "new holds a value that is not a number"),
        ({"past": [float("inf")]}, "past holds an infinite value"),
        ({"past": ["fast"]}, "past must be a list of numbers"),
        ({"past": [[1.0]]}, "past must be a flat list"),
        ({"better": "less"}, "better must be"),
        ({"min_effect": -1}, "min_effect must be"),
        ({"max_looks": 0}, "max_looks must be"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        judge(**{"past": [1.0], "new": [1.0]} | arguments)
