import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from holdpace_runners.failures import CaseError
from holdpace_runners.workload.base import Workload, float_type, streamed_plan
from holdpace_runners.workload.tolerance import TOLERANCES, default_tolerance, worst_deviation
from tests.support.cases import cases_of, checked
from tests.support.commands import holdpace, measure

VALUES = arrays(np.float32, st.integers(1, 20), elements=st.floats(allow_nan=False, width=32))


@given(VALUES, st.data())
def test_equal_outputs_have_no_error_and_a_nan_an_infinite_one(values, data):
    assert worst_deviation([values], [values]).error == 0
    spoiled, at = values.copy(), data.draw(st.integers(0, len(values) - 1))
    spoiled[at] = np.nan
    for reference in (values, spoiled):
        worst = worst_deviation([values, spoiled], [values, reference])
        assert (worst.error, worst.output, worst.index) == (np.inf, 1, (at,))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_error_is_relative_to_the_element_and_to_the_whole_output(scale):
    reference = np.array([[3.0, 0], [0, 4]]) * scale
    worst = worst_deviation([reference + np.array([[0, 0], [0.5, 0.5]]) * scale], [reference])
    assert (worst.index, worst.error) == ((1, 0), pytest.approx(0.2))


def test_a_wide_tolerance_does_not_let_zeros_a_wrong_scale_or_a_stale_answer_pass():
    rng = np.random.default_rng(0)
    right = rng.standard_normal(1000)
    other, rounded = (right + noise * rng.standard_normal(1000) for noise in (0.03, 0.003))
    assert worst_deviation([0 * right], [right]).error > 3 * TOLERANCES["bf16"]
    assert worst_deviation([1.2 * right], [right]).error > TOLERANCES["bf16"]
    assert worst_deviation([other], [right]).error < TOLERANCES["bf16"]
    assert "the answer to other inputs" in str(worst_deviation([other], [right], [[other]]))
    assert worst_deviation([rounded], [right], [[other], [right.copy()]]).error < 0.02


def test_a_mask_does_not_make_every_other_error_look_small():
    values = np.random.default_rng(0).standard_normal((16, 16))
    right, negated = (np.where(np.tri(16), sign * values, -1e4) for sign in (1, -1))
    assert worst_deviation([negated], [right]).error > 1


def test_integers_must_be_equal():
    assert worst_deviation([np.array([2**60 + 1])], [np.array([2**60])]).error == np.inf


def test_the_tolerance_follows_the_dtype_or_else_the_narrowest_output():
    assert default_tolerance("int8", [float_type("fp32")]) == TOLERANCES["int8"]
    assert default_tolerance(None, [float_type("fp32"), float_type("bf16")]) == TOLERANCES["bf16"]


def check(cpu, folder, engine, reference=lambda x: [2 * x], more=""):
    def bind(_, reads, writes):
        return lambda: engine(writes[0].array(), reads[0].array())

    example = [np.zeros(8, np.float32)]
    plan, inputs, outputs = streamed_plan(bind, example, example)
    workload = Workload(
        plan=plan,
        inputs=inputs,
        outputs=outputs,
        make_inputs=lambda rng: [rng.normal(size=8)],
        reference=reference,
    )
    [case] = cases_of(folder, f"[[benchmark]]\nname = 'm'\npython = 'unused:here'\n{more}")
    try:
        checked(case, cpu, workload)
    except CaseError as error:
        return f"{error.status}: {error.message}"
    return "ok"


def test_an_element_that_is_never_written_is_found_by_its_poison(cpu, tmp_path):
    found = check(
        cpu, tmp_path, lambda y, x: np.copyto(y[:7], 2 * x[:7]), lambda x: [np.append(2 * x[:7], 0)]
    )
    assert found.startswith("wrong_output: not within tolerance: output 0 at [7] is not a number")


def test_an_engine_that_replays_an_old_answer_is_found_by_fresh_inputs(cpu, tmp_path):
    answers = []

    def caching(y, x):
        answers.append(2 * x)
        y[:] = answers[min(len(answers) - 1, 1)]

    assert "1 of 3 runs passed" in check(cpu, tmp_path, caching)


def test_the_suite_can_set_the_tolerance(cpu, tmp_path):
    def rough(y, x):
        y[:] = 2.02 * x

    assert check(cpu, tmp_path, rough).startswith("wrong_output")
    assert check(cpu, tmp_path, rough, more="tolerance = 0.02") == "ok"


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: [1 / 0], "the reference could not run: ZeroDivisionError"),
        (lambda x: [x[:3]], "the reference gave outputs of [3] elements"),
        (lambda x: [x * np.nan], "the reference's own output is not a number"),
    ],
)
def test_a_reference_that_cannot_run_is_a_setup_error(cpu, tmp_path, reference, words):
    assert check(cpu, tmp_path, lambda y, x: np.copyto(y, 2 * x), reference).startswith(
        f"setup_error: {words}"
    )


def test_a_wrong_answer_gets_no_rate_and_its_command_reproduces_it(tmp_path):
    code = """
        from dataclasses import replace
        from holdpace_runners.models.executor_benchmarks import gelu

        def not_relu(size):
            return replace(gelu(size), reference=lambda x: [x * (x > 0)])
    """
    suite = "[[benchmark]]\nname = \"it's [odd]\"\npython = 'mine:not_relu'\nparams = { size = [8, 64] }"
    _, result = measure(tmp_path, suite, "--seed", 7, files={"mine.py": code})["results"]
    assert (result["status"], result["metrics"]) == ("wrong_output", [])
    assert "0 of 3 runs passed; seed 7" in result["message"]

    _, *arguments = shlex.split(result["message"].partition("Reproduce: ")[2])
    again = holdpace(*arguments, cwd=tmp_path)
    assert again.stdout.count('"status"') == 1
    assert result["message"] in again.stderr


def test_a_case_need_not_survive_a_tiny_size_and_work_that_never_runs_gets_no_rate(tmp_path):
    code = """
        import os
        from holdpace_runners.models.executor_benchmarks import gelu

        def tiles(size):
            return gelu(size) if size >= 4096 else os.abort()

        async def lazy():
            pass

        def misspelt(batch=1):
            pass
    """
    suite = "".join(
        f"[[benchmark]]\nname = '{name}'\npython = 'mine:{name}'\nparams = {{ {params} }}\n"
        for name, params in (("tiles", "size = 4096"), ("lazy", ""), ("misspelt", "bacth = 2"))
    )
    tiles, lazy, misspelt = measure(tmp_path, suite, files={"mine.py": code})["results"]
    assert [result["status"] for result in (tiles, lazy, misspelt)] == ["ok", "setup_error", "setup_error"]
    assert tiles["message"].startswith("no race hunt at size=8: ended by signal")
    assert "did you mean 'batch'?" in misspelt["message"]
