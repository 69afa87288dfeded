import os
import subprocess

import pytest

from holdpace_runners.engines.onnx_export import fingerprint
from holdpace_runners.engines.onnxruntime import load
from holdpace_runners.failures import CaseError
from tests.support.cases import cases_of, checked

TINY = "hidden_size = 16, intermediate_size = 16, num_attention_heads = 2, vocab_size = 50"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache" / "onnx"


def built_in(folder, params="", *, model="bert-base", layers=1, more=""):
    suite = f"""
        [[benchmark]]
        name = "model"
        model = "{model}"
        engine = "onnxruntime"
        config = {{ {TINY}, num_hidden_layers = {layers} }}
        params = {{ {params} }}
        {more}
    """
    [case] = cases_of(folder, suite)
    return case


def test_a_built_in_model_is_exported_once(tmp_path, cpu, cache, monkeypatch):
    case = built_in(tmp_path, 'batch = 3, sequence = 4, dtype = "fp16"')
    workload = checked(case, cpu)
    assert (workload.items, workload.outputs[0].shape, workload.outputs[0].dtype) == (
        3,
        (3, 4, 16),
        "float16",
    )
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("exported again"))
    checked(case.model_copy(update={"seed": 7}), cpu)
    assert len(list(cache.iterdir())) == 1


def test_a_failed_export_leaves_nothing_in_the_cache(tmp_path, cpu, cache, monkeypatch):
    def fail(command, **_):
        command[-1].write_text("half a file")
        return subprocess.CompletedProcess(command, 1, b"ConversionError: no function for aten.foo\n")

    monkeypatch.setattr(subprocess, "run", fail)
    with pytest.raises(CaseError, match=r"export to ONNX ended.*aten\.foo") as raised:
        load(built_in(tmp_path), cpu)
    assert (raised.value.status, list(cache.iterdir())) == ("setup_error", [])


def test_the_cache_tells_apart_what_changes_the_file_and_nothing_else(tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / "model.safetensors").touch()
    cases = [built_in(tmp_path, params) for params in ("", "batch = 2", "sequence = 9", 'dtype = "fp16"')]
    cases += [built_in(tmp_path, layers=2), built_in(tmp_path, more='weights = "saved"')]
    prints = [fingerprint(case) for case in cases]
    os.utime(tmp_path / "saved" / "model.safetensors", (1, 1))
    assert len({*prints, fingerprint(cases[-1])}) == 7
    assert fingerprint(built_in(tmp_path, 'streams = 2, provider = "CPU"')) == prints[0]


@pytest.mark.parametrize(
    ("model", "params", "reason"),
    [("llama-135m", 'phase = "decode"', "KV cache"), ("bert-base", 'dtype = "int8"', "no int8")],
)
def test_what_cannot_be_exported_is_skipped(tmp_path, cpu, model, params, reason):
    with pytest.raises(CaseError, match=reason) as raised:
        load(built_in(tmp_path, params, model=model), cpu)
    assert raised.value.status == "skipped"
