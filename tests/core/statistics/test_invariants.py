"""What holds for any numbers at all."""

import math
import subprocess
import sys
from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from holdpace import HistoryRow, PairedRow, find_changes, judge_history, judge_pairs
from holdpace.statistics import find_drift, judge_history_mean, judge_pairs_mean, judge_threshold
from holdpace.statistics.robust import t_limit

pytestmark = pytest.mark.filterwarnings("error")
thorough = settings(max_examples=200)

ANY = st.floats(allow_nan=False, allow_infinity=False)
KINDS = st.sampled_from(
    [
        ANY,
        st.floats(0, exclude_min=True, allow_infinity=False),
        st.floats(95, 105),
        st.floats(-1, 1),
        st.sampled_from([0.0, 1.0, 2.0]),
        st.floats(99, 101) | st.floats(149, 151),
        st.sampled_from([sys.float_info.max, -sys.float_info.max, 5e-324, 0.0, 1.0]),
    ]
)
BETTER = st.sampled_from(["higher", "lower"])
MIN_EFFECT = st.sampled_from([0.0, 0.0, 0.05])


def series(least, most):
    return KINDS.flatmap(lambda kind: st.lists(kind, min_size=least, max_size=most))


def launches(count):
    return KINDS.flatmap(
        lambda kind: st.lists(st.lists(kind, min_size=1, max_size=4), min_size=count, max_size=count)
    )


def assert_finite(record):
    assert all(math.isfinite(field) for field in astuple(record) if isinstance(field, float))


def assert_sound(judged, row):
    assert_finite(judged)
    assert not judged.remeasure or judged.outcome == "unsure"
    assert judged.outcome == "unsure" or judged.blocks == (judged.outcome == "regressed")
    if judged.blocks:
        assert judged.head > judged.base if row.better == "lower" else judged.head < judged.base
    if judged.outcome == "unchanged" and min(judged.base, judged.head) > 0:
        cost = judged.head / judged.base if row.better == "lower" else judged.base / judged.head
        assert cost < 1.201
    if judged.change is not None:
        assert judged.change == judged.head / judged.base - 1
    if judged.outcome in ("regressed", "improved"):
        rose = (judged.outcome == "improved") == (row.better == "higher")
        assert judged.head > judged.base if rose else judged.head < judged.base
        assert judged.low is None or (judged.low > 0 if rose else judged.high < 0)
    if judged.low is not None:
        assert judged.low <= judged.change <= judged.high
        if judged.outcome == "unchanged":
            slack = max(row.min_effect, 1e-11)
            assert judged.low <= 0 <= judged.high or -slack <= judged.low <= judged.high <= slack


@thorough
@given(series(0, 7) | series(8, 30), series(4, 4), BETTER, MIN_EFFECT, st.integers(1, 4))
def test_history_is_sound_and_a_decision_stands(past, new, better, min_effect, max_looks):
    rows = [HistoryRow(past, new[:looks], better, min_effect) for looks in range(1, 5)]
    judged = judge_history(rows, max_looks)
    assert not judged[2].remeasure
    assert not judged[max_looks - 1].remeasure or judged[max_looks - 1].blocks
    for row, one, following in zip(rows, judged, [*judged[1:], judged[-1]], strict=True):
        assert_sound(one, row)
        assert one.remeasure or following == one


@thorough
@given(launches(6), launches(6), BETTER, MIN_EFFECT, st.integers(1, 6))
def test_pairs_are_sound_and_a_decision_stands(base, head, better, min_effect, max_pairs):
    rows = [PairedRow(base[:pairs], head[:pairs], better, min_effect) for pairs in range(1, 7)]
    judged = judge_pairs(rows, max_pairs)
    assert not judged[max_pairs - 1].remeasure
    for row, one, following in zip(rows, judged, [*judged[1:], judged[-1]], strict=True):
        assert_sound(one, row)
        assert one.remeasure or (following.outcome, following.remeasure) == (one.outcome, False)


@given(
    st.lists(st.builds(HistoryRow, series(8, 12), series(1, 3), BETTER), min_size=3, max_size=4),
    st.lists(st.builds(PairedRow, launches(3), launches(3), BETTER), min_size=3, max_size=4),
)
def test_the_mean_is_sound(history_rows, paired_rows):
    for judged in filter(None, [judge_history_mean(history_rows), judge_pairs_mean(paired_rows)]):
        assert_finite(judged)
        assert judged.base == 1
        assert not judged.blocks or judged.head > 1


@given(launches(4), BETTER)
def test_equal_sides_are_unchanged(both, better):
    assert judge_pairs([PairedRow(both, both, better)], 4)[0].outcome == "unchanged"


@given(ANY, ANY, BETTER)
def test_the_threshold_is_sound(base, head, better):
    assert_sound(judge_threshold(base, head, better), HistoryRow([base], [head], better))


@thorough
@given(series(0, 30), series(12, 30))
def test_changes_and_drift_are_sound(first, second):
    changes = find_changes(first + second)
    indices = [change.index for change in changes]
    assert indices == sorted(set(indices))
    assert all(0 < index < len(first + second) for index in indices)
    for record in filter(None, [*changes, find_drift(first + second)]):
        assert_finite(record)


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 11, 22, 59, 60, 500])
@pytest.mark.parametrize("tail", [0.025, 1e-4, 1e-9])
def test_t_agrees_with_scipy(tail, degrees):
    assert t_limit(tail, degrees) == pytest.approx(stats.t.isf(tail, degrees), rel=1e-3)


def test_judging_imports_neither_scipy_nor_the_comparison():
    code = (
        "import sys, holdpace as h; h.judge_pairs([h.PairedRow([[1], [2], [3]], [[2], [3], [5]], 'lower')]);"
        "assert not {'scipy', 'pydantic', 'holdpace.comparison'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
