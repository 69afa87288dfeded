"""Finding the series of a whole table that got worse."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace.statistics.detectors import SeriesTable


def noise(series, commits=120, size=0.01):
    return 100 * np.exp(size * np.random.default_rng(3).standard_normal((series, commits)))


def test_a_wide_table_of_noise_gives_only_the_planted_step():
    values = noise(3500)
    values[7, 100:] *= 1.05
    values[8, 100:] *= 0.9
    values[7, ::5] = np.nan
    table = SeriesTable(values, [False] * 3500)
    assert [(each.row, each.good, each.bad) for each in table.steps()] == [(7, 99, 101)]
    assert [*table.drifts(), *table.suspects()] == []


def test_a_series_that_flips_between_two_levels_must_stay_to_count():
    def steps(commits):
        levels = np.array(([1] * 12 + [1.2] * 8) * 4 + [1.2] * 20)[:commits]
        return [each.bad for each in SeriesTable(noise(1, commits) * levels, [False]).steps()]

    assert (steps(80), steps(100)) == ([12, 32, 52], [12, 32, 52, 72])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([np.nan, 0, -1, 1, 2, 1e-300, 1e300]), st.integers(1, 15)),
        min_size=1,
        max_size=8,
    ),
    st.booleans(),
)
def test_any_series_gives_signals_that_are_in_order_and_for_the_worse(episodes, higher_is_better):
    values = np.array([[1.0, *(value for value, length in episodes for _ in range(length))]])
    table = SeriesTable(values, [higher_is_better])
    for each in (*table.steps(), *table.suspects(), *table.drifts()):
        assert each.surely_good <= each.good < each.bad <= each.surely_bad
        assert not np.isnan(values[0, [each.good, each.bad]]).any()
        assert (each.after < each.before) == higher_is_better


def test_the_first_runs_of_a_wide_table_give_no_step_by_chance_or_for_a_slope():
    values = noise(3500, 24)
    values[:50] *= np.linspace(1, 1.1, 24)
    for commits in (7, 9, 12, 24):
        assert list(SeriesTable(values[:, :commits], [False] * 3500).steps()) == []


def test_a_series_of_obvious_steps_is_a_drift_too():
    """A rule may let each of them pass."""
    values = noise(1, size=0) * 1.02 ** (np.arange(120) // 20)
    assert [each.row for each in SeriesTable(values, [False]).drifts()] == [0]
