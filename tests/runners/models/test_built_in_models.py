from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from holdpace.errors import HoldpaceError
from holdpace_runners.engines import pytorch
from holdpace_runners.failures import CaseError
from holdpace_runners.models import decoder
from holdpace_runners.suite.models import MODELS
from holdpace_runners.workload.tolerance import TOLERANCES, worst_deviation
from tests.support.cases import cases_of, checked, started

TEXT = "num_hidden_layers = 2, hidden_size = 72, intermediate_size = 96, vocab_size = 300"
SMALL = {
    "resnet50": "depths = [1, 1, 1, 1], hidden_sizes = [16, 32, 32, 64], embedding_size = 8",
    "bert-base": TEXT,
    "llama-135m": TEXT + ", head_dim = 8",
    "gpt2": "n_layer = 2, n_embd = 48, vocab_size = 300",
    "whisper-tiny": "encoder_layers = 1, decoder_layers = 1, d_model = 48, max_source_positions = 20",
}


def small(folder, model, params="", device="cpu", more=""):
    params = ", ".join(filter(None, ["batch = 3", "" if model == "resnet50" else "sequence = 6", params]))
    suite = f"[[benchmark]]\nname = 'm'\nmodel = '{model}'\nparams = {{ {params} }}\n"
    return cases_of(folder, suite + (more or f"config = {{ {SMALL[model]} }}"), device)


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("model", SMALL)
def test_every_family_passes_its_check_which_would_notice_a_stale_input(device, tmp_path, model, dtype):
    modes = "'eager'" if device.info.kind == "cpu" else "['eager', 'graph']"
    for case in small(tmp_path, model, f"dtype = '{dtype}', streams = 2, mode = {modes}", device.info.kind):
        workload = checked(case, device)
        one, other = (
            workload.reference(*workload.fresh_inputs(np.random.default_rng(seed))) for seed in (1, 2)
        )
        assert one[0].dtype == (np.float64 if dtype == "fp32" else np.float32)
        assert worst_deviation(one, other).error > TOLERANCES[dtype]
        assert workload.outputs[0].dtype.itemsize == (4 if dtype == "fp32" else 2)


@pytest.mark.parametrize(
    ("model", "millions"),
    [
        ("resnet50", 25.6),
        ("bert-base", 109.5),
        ("bert-large", 335.1),
        ("llama-135m", 134.5),
        ("tinyllama", 1100.0),
        ("llama3-8b", 8030.3),
        ("gpt2", 124.4),
        ("whisper-tiny", 37.8),
        ("whisper-large", 1543.5),
    ],
)
def test_models_have_their_published_number_of_parameters(tmp_path, monkeypatch, model, millions):
    case = cases_of(tmp_path, f"[[benchmark]]\nname = 'm'\nmodel = '{model}'")[0]
    build, sizes = resolve_name(MODELS[model].build), []
    real = build.__globals__["load_model"]

    def counting(*arguments):
        made = real(*arguments)
        sizes.append(made.num_parameters())
        return made

    monkeypatch.setitem(build.__globals__, "load_model", counting)
    build(case, torch.device("meta"))
    assert round(sizes[0] / 1e6, 1) == millions


def test_rates_count_images_and_tokens(cpu, tmp_path):
    cases = small(tmp_path, "resnet50") + small(tmp_path, "llama-135m")
    counted = [(workload.items, workload.unit) for workload in (pytorch.load(case, cpu) for case in cases)]
    assert counted == [(3, "inferences/s"), (18, "tokens/s"), (3, "tokens/s")]


def test_decoding_step_by_step_gives_the_logits_of_generate(device, tmp_path):
    mode = "eager" if device.info.kind == "cpu" else "graph"
    [case] = small(tmp_path, "llama-135m", f"phase = 'decode', mode = '{mode}'", device.info.kind)
    model = decoder.build(case, torch.device("cpu" if mode == "eager" else "cuda"))
    options = {
        "do_sample": False,
        "eos_token_id": None,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    eager = model.module.model.generate(model.prompt, max_new_tokens=5, **options)
    with started(case, device, pytorch.torch_workload(model, case, device)) as lanes:
        [program] = lanes.programs
        for position, expected in enumerate(eager.logits[1:], start=6):
            lanes.feed(program, [eager.sequences[:, position, None].cpu().numpy(), [position]])
            program.run()
            np.testing.assert_allclose(program.array(lanes.workload.outputs[0]), expected.cpu(), atol=1e-4)


def test_random_weights_are_seeded_and_real_ones_come_from_a_folder(cpu, tmp_path):
    def outputs(case):
        workload = pytorch.load(case, cpu)
        return workload.reference(*workload.fresh_inputs(np.random.default_rng(0)))[0]

    [case] = small(tmp_path, "llama-135m", "phase = 'prefill'")
    random = outputs(case)
    assert (outputs(case) == random).all()

    model = decoder.build(case, torch.device("cpu")).module.model
    model.model.norm.weight.data *= 2
    model.save_pretrained(tmp_path / "trained")
    [case] = small(tmp_path, "llama-135m", "phase = 'prefill'", more="weights = 'trained'")
    np.testing.assert_allclose(outputs(case), 2 * random, atol=1e-6)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("config = { num_hiden_layers = 1 }", "did you mean 'num_hidden_layers'"),
        ("config = { num_hidden_layers = 1, max_position_embeddings = 4 }", "needs 6 positions"),
        ("weights = './no/such/folder'", "cannot load './no/such/folder'"),
    ],
)
def test_a_mistake_in_a_models_settings_is_named(cpu, tmp_path, more, words):
    with pytest.raises(HoldpaceError, match=words):
        pytorch.load(small(tmp_path, "bert-base", more=more)[0], cpu)


@pytest.mark.parametrize("params", ["mode = 'graph'", "dtype = 'int8'"])
def test_what_pytorch_lacks_on_the_cpu_is_skipped(cpu, tmp_path, params):
    with pytest.raises(CaseError) as raised:
        pytorch.load(small(tmp_path, "resnet50", params)[0], cpu)
    assert raised.value.status == "skipped"


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("model", [name for name, model in MODELS.items() if model.kind == "plan"])
def test_executor_benchmarks_are_right_and_a_late_upload_shows(device, tmp_path, model, mode):
    sizes = "".join(
        f", {name} = {n}" for name, n in (("size", 1000), ("kernels", 20)) if name in MODELS[model].params
    )
    suite = f"[[benchmark]]\nname = 'm'\nmodel = '{model}'\nparams = {{ mode = '{mode}'{sizes} }}"
    for case in cases_of(tmp_path, suite, device.info.kind):
        workload = checked(case, device)
        with started(case, device, workload) as lanes:
            schedule = lanes.programs[0].schedule
        upload = next(each for each in schedule.instructions if getattr(each, "step", None))
        kept = [*(each for each in schedule.instructions if each is not upload), upload]
        with pytest.raises(CaseError, match="not within tolerance"):
            checked(case, device, replace(workload, plan=replace(schedule, instructions=kept)))
