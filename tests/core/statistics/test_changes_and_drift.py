"""Finding steps and drift in one series."""

import numpy as np
import pytest

from holdpace import Change, find_changes
from holdpace.statistics import find_drift


def noisy(levels, noise=0.01, seed=0):
    return np.asarray(levels) * np.random.default_rng(seed).lognormal(0, noise, len(levels))


def indices(values):
    return [change.index for change in find_changes(values)]


@pytest.mark.parametrize("at", [8, 50, 90, 97])
@pytest.mark.parametrize("after", [85, 115])
def test_a_step(at, after):
    (change,) = find_changes(noisy([100] * at + [after] * (100 - at)))
    assert change.index == at
    assert (change.before, change.after) == pytest.approx((100, after), rel=0.02)
    assert change.change == change.after / change.before - 1


def test_a_step_no_larger_than_the_noise():
    (index,) = indices(noisy([100] * 100 + [101.2] * 100))
    assert abs(index - 100) <= 10


def test_many_steps():
    assert indices(noisy(np.repeat([100, 110, 100, 90, 120] * 10, 40))) == list(range(40, 2000, 40))


def test_a_regression_and_its_revert():
    assert indices(noisy([100] * 40 + [130] * 7 + [100] * 40)) == [40, 47]


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("at", "length"), [(0, 1), (30, 1), (30, 2), (30, 3), (59, 1)])
def test_a_spike_is_no_step(at, length, noise):
    values = noisy([100.0] * 60, noise)
    values[at : at + length] *= 3
    assert find_changes(values) == []


def test_spikes_do_not_hide_a_step():
    values = noisy([100] * 50 + [105] * 50)
    values[[10, 30, 44, 70]] *= 5
    assert indices(values) == [50]


def test_exact_series():
    assert find_changes([1000] * 10 + [1001] * 10 + [0] * 2) == [
        Change(10, 1000, 1001, 1001 / 1000 - 1),
        Change(20, 1001, 0, -1),
    ]
    assert find_changes([0] * 10 + [5] * 10) == [Change(10, 0, 5, None)]


def test_a_spike_does_not_hide_a_small_step_in_an_exact_series():
    assert indices([1000] * 10 + [5000] + [1000] * 10 + [1001] * 10) == [21]


def test_gaps_count_in_the_index_of_a_change():
    assert indices([None] * 5 + [1.0] * 10 + [float("nan")] + [2.0] * 10) == [16]


def test_negative_values():
    assert indices(noisy([-100] * 30 + [-90] * 30)) == [30]


@pytest.mark.parametrize("values", [[], [1], [None], [1, 2], [1, 5, 2, 9], [7] * 100])
def test_nothing_to_find(values):
    assert (find_changes(values), find_drift(values)) == ([], None)


@pytest.mark.parametrize("count", [40, 200, 1000])
@pytest.mark.parametrize("end", [90, 110])
def test_a_slope_is_drift_and_no_step(count, end):
    values = noisy(np.geomspace(100, end, count))
    drift = find_drift(values)
    assert drift.low < end / 100 - 1 < drift.high
    assert drift.low * drift.high > 0
    assert drift.change == drift.after / drift.before - 1
    assert find_changes(values) == []


def test_a_step_on_a_slope():
    assert indices(noisy(np.geomspace(100, 110, 200) * np.repeat([1, 1.1], 100))) == [100]


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("at", [10, 44, 50, 56, 90])
def test_one_step_is_no_drift(at, noise):
    assert find_drift(noisy([100] * at + [110] * (100 - at), noise)) is None


def test_many_small_steps_are_drift():
    assert find_drift(np.repeat(np.arange(1000, 1100, 10), 10)).change == pytest.approx(0.1, abs=0.015)


def test_bad_values():
    with pytest.raises(ValueError, match="values holds an infinite value"):
        find_changes([1, float("inf")])
