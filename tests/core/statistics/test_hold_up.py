"""Large slowdowns never pass: after fixed bugs, at recurring levels, and with little history."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace import HistoryRow, PairedRow, judge_history, judge_pairs
from holdpace.statistics import judge_threshold


def series(count, *episodes, noise=0.005, seed=0):
    """Times of about 1. An episode is (how many points ago it ended, its length, its factor)."""
    values = np.random.default_rng(seed).lognormal(0, noise, count)
    for ago, length, factor in episodes:
        values[count - ago - length : count - ago] *= factor
    return values


def judge(past, new, max_looks=3, min_effect=0.0, **options):
    return judge_history([HistoryRow(past, new, "lower", min_effect)], max_looks, **options)[0]


def state(judged):
    return judged.outcome, judged.blocks, judged.remeasure


SPIKY = series(60, (13, 1, 1.6), (28, 1, 1.6), (45, 1, 1.6))
TWO_LEVELS = series(60, (8, 5, 1.6), (24, 5, 1.6), (40, 5, 1.6))


@settings(max_examples=150)
@given(
    st.integers(1, 30),
    st.integers(2, 40),
    st.integers(5, 30),
    st.sampled_from([0.4, 0.7, 1.3, 1.5, 2, 10]),
    st.sampled_from([0, 0.002, 0.01]),
    st.sampled_from([1, 2, 3]),
    st.sampled_from([("lower", 1), ("higher", -1)]),
    st.integers(0, 99),
)
def test_a_lone_episode_hides_no_slowdown(ago, length, before, factor, noise, max_looks, direction, seed):
    better, power = direction
    past = series(before + length + ago, (ago, length, factor), noise=noise, seed=seed) ** power
    slow, clean = judge_history([HistoryRow(past, [head**power] * 3, better) for head in (1.3, 1)], max_looks)
    assert slow.outcome == "regressed"
    assert slow.base == pytest.approx(1, rel=0.03)
    assert state(clean) == ("unchanged", False, False)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(1, 25), st.integers(1, 5), st.sampled_from([1.3, 1.6, 2, 10])), max_size=3
    ),
    st.integers(30, 100),
    st.sampled_from([1.3, 1.6, 2, 10]),
    st.sampled_from([0, 0.002, 0.01]),
    st.sampled_from([2, 3]),
    st.integers(0, 99),
)
def test_no_episodes_excuse_a_large_slowdown_in_every_look(episodes, count, head, noise, max_looks, seed):
    past = series(count, *episodes, noise=noise, seed=seed)
    assert judge(past, [head] * 3, max_looks).blocks
    assert not judge(past, [1] * 3, max_looks).blocks


@pytest.mark.parametrize(
    "episodes",
    [
        [(10, 1, 2)],
        [(1, 1, 2)],
        [(10, 6, 1.5), (12, 2, 2)],
        [(10, 3, 2), (25, 3, 0.5)],
        [(10, 3, 2), (0, 10, 1.01)],
        [(10, 3, 2), *[(ago, 1, 1.07) for ago in range(16, 46, 5)]],
    ],
    ids=[
        "one commit",
        "just before the base",
        "in two stages",
        "and a fast one",
        "nearly fixed",
        "among spikes",
    ],
)
def test_one_look_fails_a_slowdown_after_a_fixed_bug(episodes):
    assert judge(series(50, *episodes), [1.3], max_looks=1).outcome == "regressed"


def test_the_tallest_of_several_spikes_is_no_fixed_bug():
    past = series(50, (10, 1, 1.15), (25, 1, 1.06), (40, 1, 1.06), noise=0.008)
    assert judge(past, [1.14], max_looks=1).outcome == "unsure"


def test_two_fixed_bugs_are_noise_but_let_no_large_slowdown_pass():
    past = series(50, (5, 5, 1.5), (25, 5, 1.5))
    assert state(judge(past, [1.3], max_looks=1)) == ("unsure", True, True)
    assert state(judge(past, [1.3] * 3, max_looks=1)) == ("unsure", True, False)


@pytest.mark.parametrize("episode", [(9, 5, 2), (9, 4, 1.07)])
def test_a_fixed_bug_costs_no_sensitivity(episode):
    plain, spoiled = (judge(series(22, *episodes), [1]) for episodes in ([], [episode]))
    assert spoiled.detectable == pytest.approx(plain.detectable, rel=0.25)


def test_a_series_without_noise_stays_exact_after_a_fixed_bug():
    judged = judge(series(30, (5, 2, 2), noise=0), [1.001], max_looks=1)
    assert (judged.outcome, judged.rule, judged.blocks) == ("regressed", "exact", True)


@pytest.mark.parametrize("past", [SPIKY, series(60, (20, 1, 1.6))], ids=["three spikes", "one"])
def test_further_looks_settle_what_one_look_cannot(past):
    assert state(judge(past, [1.55], max_looks=1)) == ("unsure", True, True)
    assert state(judge(past, [1.55, 1], max_looks=1)) == ("unchanged", False, False)
    assert state(judge(past, [1.55, 1.55], max_looks=1)) == ("unsure", True, True)
    assert state(judge(past, [1.55, 1.55, 1.55, 1], max_looks=1)) == ("regressed", True, False)


def test_three_looks_at_a_recurring_level_neither_pass_nor_fail():
    assert state(judge(TWO_LEVELS, [1.6] * 3)) == ("unsure", True, False)
    assert state(judge(TWO_LEVELS, [1.6, 1])) == ("unchanged", False, False)
    assert not judge(TWO_LEVELS, [1.6, 1.6, 1]).blocks


@pytest.mark.parametrize(
    ("rows", "power", "blocks"), [(1, 0.6, False), (1, 1, True), (43, 1, False), (43, 5, True)]
)
def test_one_look_at_a_common_level_blocks_only_if_it_is_far_out_for_the_tables_size(rows, power, blocks):
    table = [HistoryRow(TWO_LEVELS**power, [1.6**power], "lower")] * rows
    assert state(judge_history(table, max_looks=1)[0]) == ("unsure", blocks, blocks)


@pytest.mark.parametrize("past", [series(50), [1.0], [1.0] * 20], ids=["history", "threshold", "exact"])
def test_two_much_slower_looks_of_three_block(past):
    assert state(judge(past, [1.5])) == ("unsure", True, True)
    assert state(judge(past, [1.5, 1.5, 1])) == ("unsure", True, False)
    assert state(judge(past, [1.5, 1, 1.5])) == ("unchanged", False, False)
    assert state(judge(past, [1.1])) == ("unsure", False, True)


def test_a_base_that_is_as_slow_holds_nothing_up():
    assert not judge([*SPIKY, 1.6], [1.6] * 3).blocks
    assert judge([*SPIKY, 1.6], [1.3] * 3).blocks


def test_holding_up_can_be_turned_off():
    assert state(judge(SPIKY, [1.55, 1.55, 1.55], max_looks=1, hold_up=False)) == ("unsure", False, False)
    assert state(judge(SPIKY, [1.55] * 3, hold_up=False)) == ("regressed", True, False)


def test_min_effect_holds_for_holding_up():
    assert not judge(SPIKY, [1.55], max_looks=1, min_effect=0.6).blocks


def test_noisy_pairs_that_are_much_worse_block():
    base = [[1.0], [1.5], [0.8], [1.2]]
    slower, alike = [[1.9], [1.4], [1.7], [1.1]], [[1.3], [1.2], [1.3], [1.1]]
    judged = judge_pairs([PairedRow(base, head, "lower") for head in (slower, alike)], 4)
    assert [state(each) for each in judged] == [("unsure", True, False), ("unsure", False, False)]


def test_the_threshold_blocks_what_it_flags():
    assert [judge_threshold(100, head, "lower").blocks for head in (104, 102, 50)] == [True, False, False]
