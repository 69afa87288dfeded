"""The right outputs of an ONNX file: ONNX Runtime on the CPU, node by node, in at least fp32."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from holdpace_runners.engines.onnx_file import OnnxFile, all_graphs, all_nodes, parse
from holdpace_runners.engines.onnx_wheels import onnxruntime
from holdpace_runners.workload.base import Arrays, is_float

_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# Before it, every weight had to be an input too.
_FIRST_FORMAT_WITH_PLAIN_WEIGHTS = 4


class Reference:
    """Computes an ONNX file's right outputs. Loaded at its first call, which comes after the timing."""

    def __init__(self, file: OnnxFile) -> None:
        self._file = file

    def __call__(self, *inputs: NDArray[Any]) -> Arrays:
        feed = {
            port.name: array.astype(np.float32) if is_float(array.dtype) and array.itemsize == 2 else array
            for port, array in zip(self._file.inputs, inputs, strict=True)
        }
        outputs: Arrays = self._session.run([port.name for port in self._file.outputs], feed)
        return outputs

    @cached_property
    def _session(self) -> Any:
        path, options = self._file.path, onnxruntime.SessionOptions()
        # A wrong fusion must not be in the reference too.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        source: str | bytes = str(path)
        if self._file.precisions & {"fp16", "bf16"}:
            source = _widened(parse(path), path.parent).SerializeToString()
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(path.parent)
            )
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _widened(model: ModelProto, folder: Path) -> ModelProto:
    """Turn the model's 16-bit floats into fp32."""
    model.ir_version = max(model.ir_version, _FIRST_FORMAT_WITH_PLAIN_WEIGHTS)
    for attribute in (attribute for node in all_nodes(model) for attribute in node.attribute):
        if attribute.name in ("to", "dtype", "output_dtype") and attribute.i in _NARROW:
            attribute.i = TensorProto.FLOAT
        elif attribute.t.data_type in _NARROW:
            values = numpy_helper.to_array(attribute.t, str(folder)).astype(np.float32)
            attribute.t.CopyFrom(numpy_helper.from_array(values, attribute.t.name))
    # Innermost first: putting nodes into a graph may move the graphs within it.
    for graph in reversed(all_graphs(model)):
        _cast_weights(graph)
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type in _NARROW:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def _cast_weights(graph: GraphProto) -> None:
    """Put a cast in front of each 16-bit weight, so that no fp32 copy of the weights is ever kept."""
    narrow = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type in _NARROW}
    for index in reversed(range(len(graph.input))):
        if graph.input[index].name in narrow:
            del graph.input[index]
    for name, tensor in narrow.items():
        tensor.name = f"{name} as stored"
        graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
