"""A double of MIGraphX's Python module, which computes with ONNX Runtime on a `PretendGpu`'s streams.

Names, keywords and refusals follow ROCm/AMDMIGraphX: src/py/migraphx_py.cpp for the API,
src/replace_allocate.cpp and src/param_utils.cpp for output parameters, and src/program.cpp for a run.
"""

import ctypes
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from holdpace_runners.devices.base import Stream

_TYPE_NAMES = {"float32": "float", "float16": "half", "float64": "double", "bfloat16": "bf16"}


@dataclass(frozen=True)
class Shape:
    _dtype: np.dtype
    _lens: tuple
    _strides: tuple

    @classmethod
    def of(cls, array):
        if not array.ndim:
            return cls(array.dtype, (1,), (0,))
        return cls(array.dtype, array.shape, tuple(stride // array.itemsize for stride in array.strides))

    def lens(self):
        return list(self._lens)

    def strides(self):
        return list(self._strides)

    def elements(self):
        return math.prod(self._lens)

    def type_size(self):
        return self._dtype.itemsize

    def bytes(self):
        last = sum((size - 1) * stride for size, stride in zip(self._lens, self._strides, strict=True))
        return (last + 1) * self.type_size()

    def type_string(self):
        return f"{_TYPE_NAMES.get(self._dtype.name, self._dtype.name)}_type"

    def dynamic(self):
        return False


class Argument:
    def __init__(self, shape, address, owner=None):
        self._shape, self._address, self._owner = shape, address, owner

    def get_shape(self):
        return self._shape

    def data_ptr(self):
        return self._address

    def _array(self):
        shape = self._shape
        memory = (ctypes.c_byte * shape.bytes()).from_address(self._address)
        strides = [stride * shape.type_size() for stride in shape.strides()]
        return np.ndarray(shape.lens(), shape._dtype, memory, strides=strides)


class Program:
    def __init__(self, module, filename, sizes):
        self._module, self._session = module, onnxruntime.InferenceSession(filename)
        self._graph = onnx.load(filename, load_external_data=False).graph
        self._inputs = {}
        for value in self._graph.input:
            tensor = value.type.tensor_type
            # Without map_input_dims, an open size silently becomes 1.
            lens = sizes.get(value.name) or [size.dim_value or 1 for size in tensor.shape.dim]
            self._inputs[value.name] = np.zeros(lens, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        self._results = self._session.run(None, self._inputs)
        self._parameters = {name: Shape.of(array) for name, array in self._inputs.items()}
        self._round = lambda _, array: array
        self._compiled = False
        self.quantised, self.streams = None, set()

    def compile(self, t, offload_copy=True, fast_math=True, exhaustive_tune=False):
        assert t == "gpu target"
        if self._module.compile_error:
            raise RuntimeError(self._module.compile_error)
        self._compiled, self._homes = True, []
        if self._module.channels_last:
            self._results = [np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) for x in self._results]
        for index, (value, result) in enumerate(zip(self._graph.output, self._results, strict=True)):
            name = f"main:#output_{index}" if index < 10 else f"main:#output_:{index:05}"
            if len(self._results) == 1 and self._module.plain_output_name:
                name = "output"
            # An output that needs no allocation gets no parameter: it is returned where it already is.
            same = [
                node.input[0]
                for node in self._graph.node
                if node.op_type == "Identity" and value.name in node.output
            ]
            self._homes.append(same[0] if same and same[0] in self._inputs else name)
            if not offload_copy:
                self._parameters.setdefault(self._homes[-1], Shape.of(result))
        if self._module.scratch_parameter:
            self._parameters["scratch"] = Shape.of(np.empty(64, np.int8))

    def get_parameter_shapes(self):
        # The real one is a hash map, so no order may be relied on.
        return dict(reversed(self._parameters.items()))

    def get_output_shapes(self):
        return [Shape.of(result) for result in self._results]

    def run_async(self, params, stream, stream_name, /):
        if not (isinstance(params, dict) and type(stream) is int and self._compiled):
            raise TypeError("run_async(): incompatible function arguments")
        if any(each.get_shape()._dtype.name.startswith(("bfloat", "float8")) for each in params.values()):
            raise RuntimeError("MIGRAPHX PYTHON: Unsupported data type")
        if stream_name != "ihipStream_t":
            raise RuntimeError(f"any_ptr: type mismatch: {stream_name}")
        for name, shape in self._parameters.items():
            if name not in params:
                raise RuntimeError(f"Parameter not found: {name}")
            if params[name].get_shape() != shape:
                raise RuntimeError(f"Incorrect shape {{{params[name].get_shape()}}} for parameter: {name}")
        results = [params[name] for name in self._homes]

        def work():
            feed = {
                name: self._round(name, params[name]._array().reshape(example.shape))
                for name, example in self._inputs.items()
            }
            for home, argument, values in zip(
                self._homes, results, self._session.run(None, feed), strict=True
            ):
                if home not in self._inputs:
                    argument._array()[...] = self._module.spoil(values)

        self.streams.add(stream)
        if self._module.ignores_stream:
            work()
        else:
            self._module.device.on_stream(work, Stream(stream))
        return results

    def _quantise(self, dtype, rounding):
        assert not self._compiled, "quantising comes before compiling"
        self.quantised = dtype
        self._round = lambda name, x: rounding(name, x).astype(x.dtype) if x.dtype.kind == "f" else x


class MigraphxDouble:
    """Goes into `sys.modules`. The attributes choose between releases, or plant a fault."""

    channels_last = plain_output_name = scratch_parameter = ignores_stream = False
    compile_error = None

    def __init__(self, device):
        self.device, self.programs = device, []
        self.spoil = lambda values: values

    def parse_onnx(self, filename, default_dim_value=0, *, map_input_dims=None):
        if not isinstance(filename, str):
            raise TypeError("parse_onnx(): incompatible function arguments")
        if not Path(filename).is_file():
            raise RuntimeError(f"Failed reading onnx file: {filename}")
        self.programs.append(Program(self, filename, map_input_dims or {}))
        return self.programs[-1]

    def get_target(self, name, /):
        return f"{name} target"

    def argument(self, buffer, /):
        return Argument(Shape.of(buffer), buffer.ctypes.data)

    def argument_from_pointer(self, shape, address):
        return Argument(shape, address)

    def allocate_gpu(self, s, host=False):
        memory = np.empty(s.bytes(), np.uint8)
        return Argument(s, memory.ctypes.data, memory)

    def quantize_fp16(self, prog, ins_names=("all",)):
        prog._quantise("fp16", lambda _, x: x.astype(np.float16))

    def quantize_int8(self, prog, t, calibration=(), ins_names=("dot", "convolution")):
        if not all(isinstance(value, Argument) for each in calibration for value in each.values()):
            raise TypeError("quantize_int8(): incompatible function arguments")
        prog.ranges = {
            name: max((np.abs(each[name]._array()).max() for each in calibration), default=2.0)
            for name in prog._inputs
        }

        def rounding(name, x):
            step = prog.ranges[name] / 127
            return np.clip(np.round(x / step), -128, 127) * step

        prog._quantise("int8", rounding)
