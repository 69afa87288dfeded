"""A loss that all rows share is found in their mean, and nothing else is."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace import HistoryRow, PairedRow, judge_history, judge_pairs
from holdpace.statistics import judge_history_mean, judge_pairs_mean


def table(looks, rows=43, noise=0.05, machine=0.0, gaps=0.0, seed=0):
    """Times and rates in turn, each at a level of its own. `looks` holds the head's cost in each look."""
    random = np.random.default_rng(seed)
    shared = random.lognormal(0, machine, 40 + len(looks)) * [*[1] * 40, *looks]
    made = []
    for row in range(rows):
        costs = shared * random.lognormal(0, noise, len(shared)) * random.lognormal(0, 3)
        values, better = (costs, "lower") if row % 2 else (1 / costs, "higher")
        past = np.where(random.random(40) < gaps, np.nan, values[:40])
        made.append(HistoryRow(past[row % 3 * 5 :], values[40:].tolist(), better))
    return made


@settings(max_examples=25)
@given(
    st.sampled_from([0.01, 0.03, 0.05]),
    st.sampled_from([0, 0.2]),
    st.sampled_from([1, 3]),
    st.integers(0, 99),
)
def test_a_shared_loss_never_passes_and_a_clean_table_never_fails(noise, gaps, max_looks, seed):
    slow, clean = (
        judge_history_mean(table([cost] * max_looks, noise=noise, gaps=gaps, seed=seed), max_looks)
        for cost in (1.1, 1)
    )
    assert slow.blocks
    assert (slow.base, slow.change) == (1, pytest.approx(0.1, abs=0.035))
    assert not clean.blocks


def test_the_mean_shows_what_no_row_does():
    rows = table([1.1], rows=300)
    assert not any(judged.outcome == "regressed" for judged in judge_history(rows, 1))
    assert judge_history_mean(rows, 1).outcome == "regressed"


def test_on_a_restless_machine_further_looks_decide():
    def judged(*looks, **options):
        mean = judge_history_mean(table(looks, noise=0.01, machine=0.02), 1, **options)
        return mean.outcome, mean.blocks, mean.remeasure

    assert judged(1.12) == ("unsure", True, True)
    assert judged(1.12, 0.98) == ("unchanged", False, False)
    assert judged(1.12, 1.12, 1.12) == ("regressed", True, False)
    assert judged(1.12, hold_up=False) == ("unsure", False, False)


def test_a_further_look_needs_nearly_every_row():
    rows = table([1.1, 1], noise=0.01)
    rows[20:] = [replace(row, new=row.new[:1]) for row in rows[20:]]
    assert judge_history_mean(rows).remeasure


@pytest.mark.parametrize("cost", [0.9, 1.01])
def test_a_gain_or_a_slight_loss_is_not_measured_again(cost):
    assert not judge_history_mean(table([cost], noise=0.002)).remeasure


@pytest.mark.parametrize(("cost", "factor", "blocks"), [(1, 1000, False), (1.1, 0.001, True)])
def test_one_row_neither_makes_nor_hides_a_change(cost, factor, blocks):
    rows = table([cost] * 3)
    rows[1] = replace(rows[1], new=[value * factor for value in rows[1].new])
    assert judge_history_mean(rows).blocks == blocks


def test_rows_without_a_noisy_history_are_left_out():
    others = [HistoryRow(past, [5.0] * 3, "lower") for past in ([5.0] * 30, [], [1.0, 2.0], [-1.0, 1.0] * 9)]
    rows = table([1.1] * 3)
    assert judge_history_mean(rows + others * 20) == judge_history_mean(rows)
    assert judge_history_mean(rows[:2] + others) is None
    assert judge_history_mean([]) is None


def test_the_rows_min_effect_holds_for_their_mean():
    assert not judge_history_mean([replace(row, min_effect=0.15) for row in table([1.1] * 3)]).blocks


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cost", "outcome"), [(1.1, "regressed"), (1, "unchanged")])
def test_the_mean_of_noisy_pairs(cost, outcome, seed):
    times = np.random.default_rng(seed).lognormal(0, 0.08, (100, 2, 6, 3))
    rows = [PairedRow(base.tolist(), (head * cost).tolist(), "lower") for base, head in times]
    assert sum(judged.outcome == "regressed" for judged in judge_pairs(rows, 6)) < 10
    assert judge_pairs_mean(rows, 6).outcome == outcome
    assert judge_pairs_mean(rows[:2]) is None
    assert judge_pairs_mean([]) is None


def test_the_mean_of_pairs_waits_for_enough_of_them():
    rows = [PairedRow([[1.0], [1.01]], [[1.1], [1.12]], "lower")] * 5
    assert judge_pairs_mean(rows, 12) is None
    assert judge_pairs_mean(rows, 2).blocks
