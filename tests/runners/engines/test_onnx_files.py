"""Users' files and the suite's `inputs`, as both engines read them."""

import re

import numpy as np
import pytest

from holdpace.errors import HoldpaceError
from holdpace_runners.engines.onnx_file import read_file
from holdpace_runners.engines.onnx_model import open_model
from holdpace_runners.engines.onnx_reference import Reference
from tests.support.onnx_files import onnx_case, write_layer, write_model

TEXT = "(int64[N, S] ids, int64[N, S] attention_mask) => (int64[N, S] y) { y = Mul(ids, attention_mask) }"
BOTH = 'inputs.attention_mask = ["batch", 5]\n'


def opened(folder, more=""):
    model = open_model(onnx_case(folder, more), "fp32")
    return model, model.inputs(np.random.default_rng(0))


@pytest.mark.parametrize(
    ("inputs", "more", "shapes", "items"),
    [
        ("float[N, 3] x", "", [(1, 3)], 1),
        ("float[?, 3] x", "params.batch = 6", [(6, 3)], 6),
        ("float[8, 3] x", "", [(8, 3)], 8),
        ("float[8, 3] x", "params.batch = 8", [(8, 3)], 8),
        ("float[N, 3] x", "inputs.x = [5, 3]", [(5, 3)], 5),
        ("float[1] x, float[N, 3] z", "params.batch = 4", [(1,), (4, 3)], 4),
        ("float[N, 3] x, float[2, N] z", "params.batch = 4", [(4, 3), (2, 4)], 4),
        ("float[N, sequence] x", "params = { batch = 2, sequence = 7 }", [(2, 7)], 2),
        ("float[S, B] x", 'params.batch = 2\ninputs.x = [35, "batch"]', [(35, 2)], 2),
        ("float x", "", [()], 1),
    ],
)
def test_shapes_and_the_real_batch(tmp_path, inputs, more, shapes, items):
    write_model(tmp_path, f"({inputs}) => (float[] y) {{ y = Neg(x) }}")
    model, arrays = opened(tmp_path, more)
    assert ([array.shape for array in arrays], model.items) == (shapes, items)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", "model.onnx: inputs.ids: the file leaves axis 1 of [N, S] open"),
        ("inputs.idz = [1, 5]", "inputs.idz: the file has no such input, did you mean 'ids'?"),
        ('inputs.ids = ["bach", 5]', "the size 'bach' is no param, did you mean 'batch'?"),
        ('inputs.ids = ["mode", 5]', "params.mode is a size, so must be a whole number"),
        ("inputs.ids = [5]", "the shape [5] does not fit the file's fixed [N, S]"),
        (BOTH + "inputs.ids = { shape = [1, 5], low = 3, high = 2 }", "no values from low = 3 to high = 2"),
        (BOTH + "inputs.ids = { shape = [1, 5], low = 0.2, high = 0.8 }", "int64 has no values"),
        ("params.batch = 2\ninputs = { ids = [4, 5], attention_mask = [4, 5] }", "a fixed batch of 4"),
    ],
)
def test_a_suite_that_does_not_fit_the_file(tmp_path, more, message):
    write_model(tmp_path, TEXT)
    with pytest.raises(HoldpaceError, match=re.escape(message)):
        opened(tmp_path, more)


@pytest.mark.parametrize("more", ["", 'inputs.x = ["batch", 16]'])
def test_a_batch_param_cannot_contradict_the_file(tmp_path, more):
    write_layer(tmp_path, batch=8)
    with pytest.raises(HoldpaceError, match=r"fixed (batch of 8|\[8, 16\])"):
        opened(tmp_path, f"params.batch = 1\n{more}")


@pytest.mark.parametrize(
    ("declared", "bounds", "values"),
    [
        ("int64[1, 4000] x", "", {0, 1}),
        ("bool[1, 4000] x", "", {False, True}),
        ("uint8[1, 4000] x", "", set(range(256))),
        ("int32[1, 4000] x", "low = 3, high = 5", {3, 4, 5}),
        ("int32[1, 4000] x", "high = 2", {0, 1, 2}),
        ("float[1, 4000] x", "low = 0.5, high = 0.5", {0.5}),
        ("int64[1, 4000] Mask", "", {1}),
    ],
)
def test_random_values(tmp_path, declared, bounds, values):
    name = declared.split()[-1]
    write_model(tmp_path, f"({declared}) => (float[] y) {{ y = Cast<to = 1>({name}) }}")
    _, [array] = opened(tmp_path, f"inputs.{name} = {{ {bounds} }}")
    assert set(array.ravel().tolist()) == values


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", None, "No such file"),
        ("model.onnx", b"", "not a valid ONNX file"),
        ("model.onnx", b"<html>Not found</html>", "not a valid ONNX file"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("weights", None, "external data, 'weights', is not beside it"),
        ("weights", b"1234", "is cut short: 4 bytes of 512"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, file, content, message):
    write_layer(tmp_path, external=True)
    (tmp_path / file).unlink()
    if content is not None:
        (tmp_path / file).write_bytes(content)
    with pytest.raises(HoldpaceError, match=f"^model.onnx: .*{message}"):
        opened(tmp_path)


def test_strings_are_refused(tmp_path):
    write_model(tmp_path, "(string[1] x) => (string[1] y) { y = Identity(x) }")
    with pytest.raises(HoldpaceError, match="input 'x' is not a tensor of floats"):
        opened(tmp_path)


@pytest.mark.parametrize("external", [False, True])
def test_the_reference_of_an_fp16_file_keeps_what_fp16_loses(tmp_path, external):
    graph = """(float[1, 64] x, bool flag) => (float16[1, 64] y) {
        narrow = Cast<to = 10>(x)
        sum = Add(narrow, big)
        y = If(flag) <
            then_branch = yes () => (float16[1, 64] a) { a = Sub(sum, big) },
            else_branch = no () => (float16[1, 64] b) { b = Neg(sum) }
        >
    }"""
    write_model(tmp_path, graph, external=external, big=np.full(64, 2048, np.float16))
    x = np.full((1, 64), 1 + 2**-12, np.float32)
    [y] = Reference(read_file(tmp_path / "model.onnx"))(x, np.array(True))
    np.testing.assert_array_equal(y, x, strict=True)
