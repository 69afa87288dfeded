"""The check of integers, of types that differ from the reference's, and of unusual inputs."""

import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.runners.ops.test_op_check import with_and_without_reference, wrong

every_float = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])


def quantise(x):
    return (x / (x.abs().amax(1, keepdim=True) / 127)).round().clamp(-127, 127).to(torch.int8)


@every_float
@pytest.mark.parametrize("right", [quantise, lambda x: x.argmax(1)], ids=["quantise", "argmax"])
def test_a_quarter_of_wrong_integers_is_wrong(cpu, measure, right, dtype):
    def function(x):
        y = right(x)
        y[48:] = 0
        return y

    wrong(measure, cpu, function, reference=right, dtype=dtype)


@every_float
def test_integers_that_round_the_other_way_are_right(device, measure, dtype):
    def function(x):
        return (
            (x * (127 / x.abs().amax(1, keepdim=True)) * (1 + 1e-5)).round().clamp(-127, 127).to(torch.int8)
        )

    assert measure(device, function, lambda: (torch.randn(64, 512).to(dtype),), reference=quantise).checked


@pytest.mark.parametrize("rows", [1, 64])
def test_a_tie_may_fall_either_way(cpu, measure, rows):
    def make_inputs():
        x = torch.randn(rows, 64)
        x[0, :2] = 9
        return (x,)

    assert measure(
        cpu, lambda x: 63 - x.flip(1).argmax(1), make_inputs, reference=lambda x: x.argmax(1)
    ).checked


def test_integer_arithmetic_must_be_exact_in_int8_too(cpu, measure):
    def function(x):
        y = x.int() * 2
        y[3] += 1
        return y

    def make_inputs():
        return (torch.randint(-9, 9, (64,), dtype=torch.int8),)

    assert "at [3]" in wrong(measure, cpu, function, make_inputs, suite="params.dtype = 'int8'")


@pytest.mark.parametrize(
    ("reference", "dtype"),
    [
        (lambda x: x.softmax(1), torch.int32),
        (lambda x: (x > 0).sum(1) * 100, torch.int8),
        (lambda x: (x > 0).sum(1), torch.bool),
        (lambda x: torch.fft.fft(x), torch.float32),
    ],
    ids=["truncated", "overflowed", "bool", "real part"],
)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_the_reference_is_not_cut_down_to_the_outputs_type(cpu, measure, reference, dtype):
    wrong(measure, cpu, lambda x: reference(x).to(dtype), reference=reference)


def test_whole_numbers_of_another_type_are_right(cpu, measure):
    assert measure(cpu, lambda x: (x > 0).sum(1).short(), reference=lambda x: (x > 0).float().sum(1)).checked


def test_a_narrower_output_earns_only_its_rounding(cpu, measure):
    def sloppy(x):
        return (x * 2.2).bfloat16()

    assert measure(cpu, lambda x: (x * 2).bfloat16()).checked
    assert "a narrower type" in wrong(measure, cpu, sloppy)
    assert measure(cpu, sloppy, suite="params.dtype = 'bf16'").checked


def test_an_in_place_function_must_write_in_place(cpu, measure):
    assert "leaves argument 0 as it was" in wrong(measure, cpu, lambda x: x * 2, in_place=[0])


@dataclass(frozen=True)
class Batch:
    x: torch.Tensor


@pytest.mark.parametrize("record", [Batch, SimpleNamespace])
def test_tensors_in_a_record_are_arguments_too(device, measure, record):
    options = {"make_inputs": lambda: (record(x=torch.randn(64)),), "reference": lambda batch: batch.x * 2}
    assert not measure(device, lambda batch: batch.x + batch.x, **options).remarks
    assert "overwrote argument 0" in wrong(measure, device, lambda batch: batch.x.zero_() * 2, **options)


def test_an_argument_that_cannot_be_copied_gets_a_remark(cpu, measure):
    def function(table, x):
        return table @ x

    result = measure(cpu, function, lambda: (torch.eye(8).to_sparse(), torch.randn(8, 8)), reference=function)
    assert "no plain tensors" in result.remarks


def caching():
    answers = []

    def function(x):
        answers[:] = answers or [x * 2]
        return answers[0].clone()

    return function


@with_and_without_reference
def test_a_cached_answer_is_wrong_though_make_inputs_sets_a_seed(cpu, measure, reference):
    def make_inputs():
        return (torch.randn(64, generator=torch.Generator().manual_seed(0)),)

    assert "cached answer" in wrong(measure, cpu, caching(), make_inputs, reference=reference)


def test_a_function_is_no_reference_for_its_own_cache(cpu, measure):
    function = caching()
    assert "the very same outputs" in wrong(measure, cpu, function, reference=function)


def test_the_check_draws_the_same_inputs_however_many_were_timed(cpu, measure):
    def checked_values(timed):
        seen = []

        def make_inputs():
            return (torch.randn(8) + np.random.rand() + random.random(),)

        def reference(x):
            seen.append(x.sum().item())
            return x * 2

        measure(cpu, lambda x: x + x, make_inputs, reference=reference, blocks=timed)
        return seen

    assert checked_values(1) == checked_values(2)


def test_own_random_numbers_are_named_as_a_likely_cause(cpu, measure):
    draws = torch.Generator().manual_seed(0)
    message = wrong(measure, cpu, lambda x: torch.rand(x.shape, generator=draws), reference=torch.rand_like)
    assert "takes no reference" in message


@with_and_without_reference
def test_empty_tensors_are_right(cpu, measure, reference):
    assert measure(cpu, lambda x: x + x, lambda: (torch.randn(0, 8),), reference=reference).readings
