"""Tiny ONNX files, and a device that passes for a GPU."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper, parser

from holdpace_runners.devices.base import on_host
from holdpace_runners.devices.cpu import CpuDevice
from tests.support.cases import cases_of


def write_model(folder, graph, *, external=False, **weights):
    """`graph` is in ONNX's text syntax."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> model {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    folder.mkdir(exist_ok=True)
    onnx.save(
        model, folder / "model.onnx", save_as_external_data=external, location="weights", size_threshold=64
    )


def write_layer(folder, batch="N", dtype=np.float32, **options):
    kind = {np.float32: "float", np.float16: "float16"}[dtype]
    graph = f"({kind}[{batch}, 16] x) => ({kind}[{batch}, 8] y) {{ h = MatMul(x, w) y = Tanh(h) }}"
    weights = np.random.default_rng(0).standard_normal((16, 8)) / 4
    write_model(folder, graph, w=weights.astype(dtype), **options)


def onnx_case(folder, more="", *, engine="onnxruntime", device="cpu", file="model.onnx"):
    suite = f'[[benchmark]]\nname = "model"\nonnx = "{file}"\nengine = "{engine}"\n{more}'
    [case] = cases_of(folder, suite, device)
    return case


class PretendGpu(CpuDevice):
    """As on a GPU, the host makes an engine's call, and nothing but the engine orders it after the upload."""

    def __init__(self, kind):
        super().__init__()
        self.info = replace(self.info, kind=kind)

    def on_stream(self, work, stream):
        self.submit([super().call(work, stream)])

    def call(self, work, stream):
        # The CPU device's own copies and kernels come through here too, and belong on the stream.
        module = getattr(getattr(work, "func", work), "__module__", None) or ""
        is_engine = module.startswith(("holdpace_runners.engines", "tests.runners.engines"))
        return on_host(work) if is_engine else super().call(work, stream)
