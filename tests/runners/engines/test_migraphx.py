import sys
from collections import Counter
from types import ModuleType

import numpy as np
import pytest

from holdpace.errors import HoldpaceError
from holdpace_runners.engines.migraphx import load
from holdpace_runners.failures import CaseError
from holdpace_runners.suite.loader import load_suite
from tests.support.cases import checked
from tests.support.commands import REPOSITORY
from tests.support.migraphx_double import MigraphxDouble
from tests.support.onnx_files import PretendGpu, onnx_case, write_layer, write_model


@pytest.fixture
def double(monkeypatch):
    module = MigraphxDouble(PretendGpu("hip"))
    monkeypatch.setitem(sys.modules, "migraphx", module)
    return module


def case(folder, more=""):
    return onnx_case(folder, more, engine="migraphx", device="hip")


def failure(folder, device, more=""):
    with pytest.raises(CaseError) as raised:
        checked(case(folder, more), device)
    return raised.value.status, raised.value.message


@pytest.mark.parametrize(("dtype", "quantised"), [("fp32", None), ("fp16", "fp16"), ("int8", "int8")])
def test_each_lane_has_its_own_program_in_the_dtype(tmp_path, double, dtype, quantised):
    write_layer(tmp_path, external=True)
    workload = checked(
        case(tmp_path, f'params = {{ batch = 4, streams = 2, dtype = "{dtype}" }}'), double.device
    )
    first, second = double.programs
    assert (workload.items, first.quantised, second.quantised) == (4, quantised, quantised)
    assert len(first.streams) == len(second.streams) == 1
    assert first.streams != second.streams
    assert workload.traits.no_graph


def test_int8_is_calibrated_on_the_suites_range_whatever_the_seed(tmp_path, double):
    write_layer(tmp_path)
    int8 = case(tmp_path, 'params.dtype = "int8"\ninputs.x = { low = -9, high = 9 }')
    for seed in (1, 2):
        load(int8.model_copy(update={"seed": seed}), double.device)
    first, second = (program.ranges["x"] for program in double.programs)
    assert 8.5 < first == second <= 9


@pytest.mark.parametrize("release", ["plain_output_name", "scratch_parameter"])
def test_parameters_of_other_releases(tmp_path, double, release):
    setattr(double, release, True)
    write_layer(tmp_path)
    checked(case(tmp_path), double.device)
    assert double.programs[0].get_parameter_shapes().keys() & {"output", "scratch"}


def test_many_outputs_a_scalar_and_an_output_without_a_parameter(tmp_path, double):
    outputs = ", ".join(f"float[N, 4] y{n}" for n in range(13))
    nodes = " ".join(f"y{n + 1} = Add(y{n}, step)" for n in range(12))
    write_model(tmp_path, f"(float[N, 4] x, float step) => ({outputs}) {{ y0 = Identity(x) {nodes} }}")
    assert len(checked(case(tmp_path, "params.batch = 2"), double.device).outputs) == 13
    parameters = double.programs[0].get_parameter_shapes()
    assert "main:#output_:00012" in parameters
    assert "main:#output_0" not in parameters


def test_an_output_written_channels_last(tmp_path, double):
    double.channels_last = True
    write_model(tmp_path, "(float[N, 3, 4, 5] x) => (float[N, 3, 4, 5] y) { y = Neg(x) }")
    assert checked(case(tmp_path, "params.batch = 2"), double.device).outputs[0].shape == (2, 4, 5, 3)


def test_a_wrong_output_is_caught(tmp_path, double):
    double.spoil = lambda values: values * 1.01
    write_layer(tmp_path)
    status, message = failure(tmp_path, double.device)
    assert (status, message.partition(":")[0]) == ("wrong_output", "not within tolerance")


def test_a_run_that_ignores_the_stream_is_an_ordering_fault(tmp_path, double):
    double.ignores_stream = True
    write_layer(tmp_path)
    status, message = failure(tmp_path, double.device)
    assert (status, message.partition(":")[0]) == ("wrong_output", "stream-ordering fault")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ("Unknown operator: Frobnicate", "compile_error"),
        ("Memory not available to allocate buffer", "out_of_memory"),
    ],
)
def test_failures_to_compile(tmp_path, double, error, status):
    double.compile_error = error
    write_layer(tmp_path)
    found, message = failure(tmp_path, double.device)
    assert found == status
    assert error in message


def test_a_dtype_that_would_not_be_applied_is_skipped(tmp_path, double):
    def reason(dtype):
        status, message = failure(tmp_path, double.device, f'params.dtype = "{dtype}"')
        assert status == "skipped"
        return message

    write_layer(tmp_path, dtype=np.float16)
    assert "this is fp16" in reason("fp32")
    write_model(tmp_path, "(float[N, 4] x) => (float[N, 4] y) { y = Neg(x) }")
    assert "no convolution or matrix product" in reason("int8")
    assert "has no bf16" in reason("bf16")


@pytest.mark.parametrize(
    ("graph", "port"),
    [
        ("(bfloat16[N, 4] x) => (float[N, 4] y) { y = Cast<to = 1>(x) }", "'x', which is bfloat16"),
        ("(float[N, 4] x) => (bfloat16[N, 4] y) { y = Cast<to = 16>(x) }", "'y', which is bfloat16"),
    ],
)
def test_a_type_that_the_python_api_cannot_pass_is_skipped_before_compiling(tmp_path, double, graph, port):
    write_model(tmp_path, graph)
    assert failure(tmp_path, double.device) == ("skipped", f"MIGraphX's Python API cannot pass {port}")
    assert not double.programs


def test_another_device_is_refused(tmp_path, double, cpu):
    write_layer(tmp_path)
    with pytest.raises(HoldpaceError, match=r"needs an AMD card .* this is cpu"):
        load(case(tmp_path), cpu)


@pytest.mark.parametrize("module", [None, ModuleType("migraphx")], ids=["absent", "placeholder"])
def test_without_the_module(tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, "migraphx", module)
    with pytest.raises(HoldpaceError, match="it comes with ROCm"):
        load(case(tmp_path), PretendGpu("hip"))


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "int8"])
def test_the_real_module(tmp_path, request, dtype):
    if not hasattr(pytest.importorskip("migraphx"), "parse_onnx"):
        pytest.skip("needs MIGraphX, not its placeholder")
    gpu = request.getfixturevalue("gpu")
    if gpu.info.kind != "hip":
        pytest.skip("needs an AMD card")
    write_layer(tmp_path, external=True)
    assert (
        checked(case(tmp_path, f'params = {{ batch = 4, streams = 2, dtype = "{dtype}" }}'), gpu).items == 4
    )


def test_the_example_suite_has_43_cases():
    cases = load_suite(REPOSITORY / "examples/migraphx/holdpace.toml", "hip").cases
    assert len(cases) == len({each.benchmark for each in cases}) == 43
    assert {each.params["engine"] for each in cases} == {"migraphx"}
    assert Counter(each.params["dtype"] for each in cases) == {"fp32": 32, "fp16": 10, "int8": 1}
    for each in cases:
        sizes = {size for given in each.definition.inputs.values() for size in given.shape}
        assert {size for size in sizes if isinstance(size, str)} <= each.params.keys()
