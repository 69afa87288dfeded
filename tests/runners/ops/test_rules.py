import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from holdpace_runners.ops.agreement import disagreement
from holdpace_runners.ops.cache import Footprint, plan_rotation
from holdpace_runners.ops.call_clocks import covered
from holdpace_runners.workload.tolerance import worst_deviation

sizes = st.integers(0, 34).flatmap(lambda bits: st.integers(1, 1 << bits))


@given(st.integers(1, 256), sizes, sizes, st.sampled_from([4 << 20, 50 << 20, 256 << 20]), st.booleans())
def test_cold_inputs_are_out_of_the_cache_at_any_size(calls, touched, unused, cache, reuse):
    plan = plan_rotation(calls, Footprint(touched, touched + unused), cache, cold=True, reuse=reuse)
    assert 1 <= plan.sets <= plan.calls <= calls
    assert plan.calls % plan.sets == 0
    used_once = plan.sets == plan.calls
    assert (plan.flush and used_once) or plan.sets * touched >= 3 * cache
    assert reuse or used_once
    assert plan.sets == 1 or plan.sets * (touched + unused) <= 2 << 30


@given(st.integers(1, 256), sizes, st.booleans())
def test_warm_inputs_fit_in_the_cache_if_one_set_does(calls, touched, reuse):
    plan = plan_rotation(calls, Footprint(touched, touched), 50 << 20, cold=False, reuse=reuse)
    assert not plan.flush
    assert plan.sets == 1 or plan.sets * touched < 50 << 20
    assert reuse or plan.sets == plan.calls


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20))))
def test_overlapping_kernels_count_once_and_gaps_not_at_all(kernels):
    busy = {moment for start, length in kernels for moment in range(start, start + length)}
    assert covered((start, start + length) for start, length in kernels) == len(busy)


@pytest.mark.parametrize("mask", [None, -1e4, -np.inf])
def test_the_quick_comparison_agrees_with_the_rule_for_models(mask):
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(150):
        right = (rng.standard_normal(rng.choice([1, 8, 200])) * 10.0 ** rng.integers(-4, 5)).astype("f4")
        noise = rng.standard_normal(right.size) * (rng.random(right.size) < rng.choice([0.02, 1]))
        got = (right + noise * np.abs(right).max() * 10 ** rng.uniform(-4, -0.5)).astype("f4")
        if mask:
            got[1::3] = right[1::3] = mask
        is_wrong = worst_deviation([got], [right]).error > 0.04
        assert bool(disagreement({"y": torch.tensor(got)}, {"y": torch.tensor(right)}, 0.04)) == is_wrong
        verdicts.add(is_wrong)
    assert verdicts == {False, True}
