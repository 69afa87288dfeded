"""What an ONNX file declares. External weights are never read here."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from holdpace.errors import HoldpaceError
from holdpace_runners.workload.base import float_type

_FLOATS: dict[int, str] = {
    TensorProto.DOUBLE: "fp64",
    TensorProto.FLOAT: "fp32",
    TensorProto.FLOAT16: "fp16",
    TensorProto.BFLOAT16: "bf16",
}
_QUANTISED = {"QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeMatMul", "MatMulInteger"}
_QUANTISED |= {"ConvInteger", "QLinearConv", "QLinearMatMul"}


@dataclass(frozen=True)
class Port:
    """An input or output. An open size is its name in the file, or "". An open rank has no `sizes`."""

    name: str
    element: int
    dtype: np.dtype[Any]
    sizes: tuple[int | str, ...] | None


@dataclass(frozen=True)
class OnnxFile:
    """The inputs, outputs and operators of an ONNX file.

    `precision` is what most of it computes in, as a `dtype` param. `precisions` is all that it touches.
    """

    path: Path
    inputs: list[Port]
    outputs: list[Port]
    operators: frozenset[str]
    precision: str
    precisions: frozenset[str]


def read_file(path: Path) -> OnnxFile:
    model = parse(path)
    graph, nodes = model.graph, list(all_nodes(model))
    weights = [tensor for each in all_graphs(model) for tensor in each.initializer]
    weights += [attribute.t for node in nodes for attribute in node.attribute if attribute.HasField("t")]
    _require_external_data(weights, path.parent)
    # Old files list their weights among the inputs.
    given = {tensor.name for tensor in graph.initializer}
    inputs = [_port("input", value) for value in graph.input if value.name not in given]
    outputs = [_port("output", value) for value in graph.output]
    operators = frozenset(node.op_type for node in nodes)
    elements = [port.element for port in inputs + outputs]
    precision = _main_precision(weights, elements, operators)
    elements += [tensor.data_type for tensor in weights]
    elements += [each.i for node in nodes for each in node.attribute if each.name == "to"]
    precisions = frozenset({precision, *(_FLOATS[element] for element in elements if element in _FLOATS)})
    return OnnxFile(path, inputs, outputs, operators, precision, precisions)


def parse(path: Path) -> ModelProto:
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise HoldpaceError("this is a Git LFS pointer, not the model: run git lfs pull")
    try:
        model = onnx.load_model_from_string(data)
    except MemoryError:
        raise
    except Exception as error:
        raise HoldpaceError(f"not a valid ONNX file: {error}") from error
    if not model.graph.output:
        raise HoldpaceError("not a valid ONNX file: it has no graph with an output")
    return model


def all_graphs(model: ModelProto) -> list[GraphProto]:
    """The main graph, and the bodies of its loops and branches."""

    def within(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
        for attribute in (attribute for node in nodes for attribute in node.attribute):
            for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield graph
                yield from within(graph.node)

    outermost = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    return [model.graph, *within(outermost)]


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for graph in all_graphs(model):
        yield from graph.node
    for function in model.functions:
        yield from function.node


def _main_precision(weights: list[TensorProto], ports: list[int], operators: frozenset[str]) -> str:
    counts = Counter(dict.fromkeys(ports, 1))
    for tensor in weights:
        counts[tensor.data_type] += math.prod(tensor.dims)
    if operators & _QUANTISED and counts.keys() & {TensorProto.INT8, TensorProto.UINT8}:
        return "int8"
    return next((_FLOATS[element] for element, _ in counts.most_common() if element in _FLOATS), "integers")


def _require_external_data(weights: list[TensorProto], folder: Path) -> None:
    ends: Counter[str] = Counter()
    for tensor in weights:
        if tensor.data_location == TensorProto.EXTERNAL:
            external = {entry.key: entry.value for entry in tensor.external_data}
            end = sum(int(external[key]) for key in ("offset", "length") if external.get(key, "").isdecimal())
            name = external.get("location", "")
            ends[name] = max(ends[name], end)
    for name, end in ends.items():
        if not (folder / name).is_file():
            raise HoldpaceError(f"its external data, {name!r}, is not beside it")
        if (size := (folder / name).stat().st_size) < end:
            raise HoldpaceError(f"its external data, {name!r}, is cut short: {size:,} bytes of {end:,}")


def _port(role: str, value: ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    if tensor.elem_type == TensorProto.BFLOAT16:
        dtype = float_type("bf16")
    elif (
        tensor.elem_type != TensorProto.STRING and TensorProto.FLOAT <= tensor.elem_type <= TensorProto.UINT64
    ):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    else:
        raise HoldpaceError(f"{role} {value.name!r} is not a tensor of floats, integers or booleans")
    # Some exporters write an open size as 0 or -1.
    sizes = tuple(size.dim_value if size.dim_value > 0 else size.dim_param for size in tensor.shape.dim)
    return Port(value.name, tensor.elem_type, dtype, sizes if tensor.HasField("shape") else None)
