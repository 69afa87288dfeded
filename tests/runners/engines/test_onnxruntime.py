import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from holdpace.errors import HoldpaceError
from holdpace_runners.checking.case_check import check_case
from holdpace_runners.devices.base import Stream, View
from holdpace_runners.engines.onnx_providers import CPU, choose_provider, require_ran
from holdpace_runners.engines.onnxruntime import load
from holdpace_runners.failures import CaseError
from holdpace_runners.workload.tolerance import TOLERANCES
from tests.support.cases import checked, started
from tests.support.commands import measure
from tests.support.onnx_files import PretendGpu, onnx_case, write_layer, write_model

CUDA, MIGRAPHX = "CUDAExecutionProvider", "MIGraphXExecutionProvider"
NOISE = "(float[N, 4] x) => (float[N, 4] y) { noise = RandomNormalLike(x) y = Add(x, noise) }"


@pytest.fixture
def listed(monkeypatch):
    """The build claims providers that cannot start, as one does whose libraries are missing."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, MIGRAPHX, CPU])


def test_the_command_measures_a_file_without_torch(tmp_path):
    write_layer(tmp_path / "models", external=True)
    write_model(tmp_path, NOISE)
    suite = """
        [[benchmark]]
        name = "layer"
        onnx = "models/model.onnx"
        params = { batch = 4, mode = ["eager", "graph"] }
        [[benchmark]]
        name = "noise"
        onnx = "model.onnx"
    """
    no_torch = {"torch.py": "raise SystemExit('torch was imported')"}
    good, graph, noise = measure(tmp_path, suite, files=no_torch)["results"]
    assert [each["status"] for each in (good, graph, noise)] == ["ok", "skipped", "wrong_output"]
    assert (good["metrics"][0]["unit"], good["params"]["engine"]) == ("inferences/s", "onnxruntime")
    assert not noise.get("metrics")


def test_lanes_compute_on_their_own_buffers(tmp_path, cpu):
    write_layer(tmp_path)
    assert (
        checked(onnx_case(tmp_path, 'params = { batch = 5, streams = 3, provider = "CPU" }'), cpu).items == 5
    )


def test_scalars_booleans_constants_and_passed_through_inputs(tmp_path, cpu):
    graph = """(float[N, 3] x, float scale, bool[N, 3] keep) =>
        (float total, bool[N, 3] dropped, float[N, 3] x, float[2] w, int64[2] shape) {
        scaled = Mul(x, scale) total = ReduceSum<keepdims = 0>(scaled) dropped = Not(keep) shape = Shape(x)
    }"""
    write_model(tmp_path, graph, w=np.ones(2, np.float32))
    workload = checked(onnx_case(tmp_path, "params.batch = 2"), cpu)
    assert [region.shape for region in workload.outputs] == [(), (2, 3), (2,), (2,)]


def test_a_shape_that_depends_on_values_is_a_setup_error(tmp_path, cpu):
    write_model(tmp_path, "(bool[1, 999] x) => (int64[2, K] y) { y = NonZero(x) }")
    with pytest.raises(CaseError, match="must not depend on the values") as raised:
        checked(onnx_case(tmp_path), cpu)
    assert raised.value.status == "setup_error"


def test_an_unknown_operator_is_a_setup_error(tmp_path, cpu):
    write_model(tmp_path, "(float[1] x) => (float[1] y) { y = Frobnicate(x) }")
    with pytest.raises(HoldpaceError, match=r"cannot load model\.onnx.*Frobnicate"):
        load(onnx_case(tmp_path), cpu)


@pytest.mark.parametrize(("stored", "name"), [(np.float32, "fp32"), (np.float16, "fp16")])
def test_dtype_must_be_the_files_own(tmp_path, cpu, stored, name):
    write_layer(tmp_path, dtype=stored, external=True)
    assert checked(onnx_case(tmp_path, f'params.dtype = "{name}"'), cpu).tolerance == TOLERANCES[name]
    for other in TOLERANCES.keys() - {name}:
        with pytest.raises(CaseError, match=f"this one is {name}, not {other}") as raised:
            load(onnx_case(tmp_path, f'params.dtype = "{other}"'), cpu)
        assert raised.value.status == "skipped"


def test_fp16_behind_fp32_outputs_has_the_tolerance_of_fp16(tmp_path, cpu):
    graph = "(float[N, 64] x) => (float[N, 64] y) { a = Cast<to = 10>(x) b = Mul(a, w) y = Cast<to = 1>(b) }"
    write_model(tmp_path, graph, w=np.full(64, 0.3, np.float16))
    assert checked(onnx_case(tmp_path), cpu).tolerance == TOLERANCES["fp16"]


def test_a_quantised_file_is_int8(tmp_path, cpu):
    graph = "(float[N, 8] x) => (float[N, 8] y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    write_model(tmp_path, graph, s=np.array(0.03, np.float32), z=np.array(0, np.int8))
    assert checked(onnx_case(tmp_path, 'params.dtype = "int8"'), cpu).tolerance == TOLERANCES["int8"]


@pytest.mark.parametrize(
    ("device", "provider", "message"),
    [
        ("cpu", "cdua", "'cdua' is unknown, did you mean 'cuda'"),
        ("cpu", "CANN", "CANNExecutionProvider is not available"),
        ("cuda", "CPU", "CPUExecutionProvider goes with --device cpu, and this is cuda"),
        ("cpu", CUDA, "goes with --device cuda, and this is cpu"),
        ("hip", "cuda", "goes with --device cuda, and this is hip"),
    ],
)
def test_a_provider_that_does_not_fit(listed, device, provider, message):
    with pytest.raises(HoldpaceError, match=message):
        choose_provider(provider, device)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(MIGRAPHX in onnxruntime.get_available_providers(), reason="this provider would start")
def test_a_provider_that_onnx_runtime_silently_drops(tmp_path, listed):
    write_layer(tmp_path)
    with pytest.raises(HoldpaceError, match=f"{MIGRAPHX} failed to start, and {CPU} would run in its place"):
        load(onnx_case(tmp_path, device="hip"), PretendGpu("hip"))


@pytest.mark.skipif(
    "AzureExecutionProvider" not in onnxruntime.get_available_providers(), reason="not built in"
)
def test_a_provider_that_starts_and_takes_no_node(tmp_path, cpu):
    write_layer(tmp_path)
    with pytest.raises(HoldpaceError, match=f"takes none of the model's nodes: {CPU} runs them"):
        load(onnx_case(tmp_path, 'params.provider = "Azure"'), cpu)


def test_shapes_may_stay_on_the_cpu_but_not_the_arithmetic(listed):
    cuda = choose_provider(None, "cuda")
    require_ran(cuda, [("Conv", CUDA), ("Shape", CPU), ("Gather", CPU)])
    with pytest.raises(HoldpaceError, match="leaves FusedMatMul to the CPU"):
        require_ran(cuda, [("Relu", CUDA), ("FusedMatMul", CPU)])
    with pytest.raises(HoldpaceError, match="takes none"):
        require_ran(cuda, [("MemcpyFromHost", CUDA), ("Relu", CPU)])


class CardSession(onnxruntime.InferenceSession):
    """Passes for a GPU provider's session. Like one, it copies an input wanted on the host as it is bound."""

    def __init__(self, device, wants, made, source, options, providers, **more):
        super().__init__(source, options, providers=[CPU], **more)
        self.device, self.wants = device, wants
        self.name, self.given = (CPU, {}) if providers == [CPU] else providers[0]
        made.append(self)

    def get_providers(self):
        return [self.name, CPU]

    def get_input_memory_infos(self):
        return [SimpleNamespace(name=self.wants)]

    def end_profiling(self):
        profile = Path(super().end_profiling())
        profile.write_text(profile.read_text().replace(json.dumps(CPU), json.dumps(self.name)))
        return str(profile)

    def io_binding(self):
        binding = super().io_binding()
        bind_input, bind_output = binding.bind_input, binding.bind_output

        def on_input(name, _, *place):
            bind_input(name, "cpu", *place)
            if self.wants == "Cpu":
                binding.bind_cpu_input(name, View(place[3], place[2], np.dtype(np.float32)).array().copy())

        binding.bind_input = on_input
        binding.bind_output = lambda name, _="cpu", *place: bind_output(name, "cpu", *place)
        return binding

    def run_with_iobinding(self, binding, options=None):
        assert not self._enable_fallback
        run = partial(super().run_with_iobinding, binding)
        if options and options.get_run_config_entry("disable_synchronize_execution_providers") == "1":
            self.device.on_stream(run, Stream(int(self.given["user_compute_stream"])))
        else:
            run()


@pytest.mark.parametrize(("kind", "wants"), [("cuda", "Cuda"), ("cuda", "Cpu"), ("hip", "Hip")])
def test_gpu_providers_are_ordered_with_the_executors_copies(tmp_path, monkeypatch, listed, kind, wants):
    device, made = PretendGpu(kind), []
    monkeypatch.setattr(onnxruntime, "InferenceSession", partial(CardSession, device, wants, made))
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    write_layer(tmp_path)
    case = onnx_case(tmp_path, "params = { batch = 3, streams = 2 }", device=kind)
    with started(case, device) as lanes:
        streams = [str(program.streams[0].address) for program in lanes.programs]
        on_streams = [{"use_tf32": "0", "user_compute_stream": stream} for stream in streams]
        assert [session.given for session in made[1:]] == (on_streams if kind == "cuda" else [])
        check_case(lanes, case)
