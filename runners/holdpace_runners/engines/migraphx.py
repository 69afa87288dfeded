"""MIGraphX through its Python API, computing on the executor's stream and buffers."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from holdpace.errors import HoldpaceError
from holdpace.failures import recognise
from holdpace_runners.devices.base import Device, Stream, View
from holdpace_runners.devices.hip_runtime import require_one_runtime
from holdpace_runners.engines.onnx_model import OnnxModel, open_model
from holdpace_runners.failures import CaseError
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.workload.base import Arrays, EngineTraits, Workload, float_type

# Now, so that the import is not load time. `prepare` says what is wrong if it fails.
with suppress(ImportError):
    import_module("migraphx")

# "main:#output_0", and "main:#output_:00010" from the eleventh on. A lone one may be just "output".
_OUTPUT_PARAMETER = re.compile(r"output|main:#output_:?(\d+)")
_FLOATS = {"float": "fp32", "half": "fp16", "bf16": "bf16"}
_HAS_INT8 = {"Conv", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN"}
# Not the case's seed: other inputs must meet the same program.
_CALIBRATION_SEED = 0
_CALIBRATION_SETS = 8


def prepare(case: SuiteCase, device: Device) -> tuple[Any, OnnxModel]:
    """Import MIGraphX and open the model, or say why this case cannot run."""
    if device.info.kind != "hip":
        raise HoldpaceError(f"MIGraphX needs an AMD card (--device hip), and this is {device.info.kind}")
    try:
        migraphx = import_module("migraphx")
        migraphx.parse_onnx  # noqa: B018 - the package of this name on PyPI is a placeholder.
    except (ImportError, AttributeError) as error:
        raise HoldpaceError(
            f"MIGraphX's Python module cannot be used ({error}): it comes with ROCm, "
            "whose lib folder must be on PYTHONPATH"
        ) from error
    model = open_model(case, export_as="fp32")
    require_one_runtime()
    for port in (*model.file.inputs, *model.file.outputs):
        # `run_async` passes its arguments through Python's buffer protocol, which has only NumPy's own types.
        if port.dtype.type.__module__ != "numpy":
            raise CaseError(
                "skipped", f"MIGraphX's Python API cannot pass {port.name!r}, which is {port.dtype.name}"
            )
    dtype, precision = case.params.get("dtype"), model.file.precision
    if dtype not in (None, precision):
        if precision != "fp32":
            raise CaseError(
                "skipped", f"MIGraphX makes {dtype} only of an fp32 file, and this is {precision}"
            )
        if not hasattr(migraphx, f"quantize_{dtype}"):
            raise CaseError("skipped", f"this release of MIGraphX has no {dtype}")
        if dtype == "int8" and not model.file.operators & _HAS_INT8:
            raise CaseError("skipped", "the model has no convolution or matrix product to compute in int8")
    return migraphx, model


def load(case: SuiteCase, device: Device) -> Workload:
    """Compile the case's model for the card."""
    migraphx, model = prepare(case, device)
    examples = model.inputs(np.random.default_rng(case.seed))
    unbound = [_compile(migraphx, model, case, examples)]
    shapes = unbound[0].get_output_shapes()
    for port, shape in zip(model.file.outputs, shapes, strict=True):
        if shape.dynamic() or shape.bytes() != shape.elements() * shape.type_size():
            raise HoldpaceError(f"MIGraphX gives output {port.name!r} no fixed and dense shape: {shape}")
    layouts = [(shape.lens(), _axes_in_memory(shape)) for shape in shapes]
    outputs = [
        np.empty([sizes[axis] for axis in axes], _dtype(shape))
        for shape, (sizes, axes) in zip(shapes, layouts, strict=True)
    ]

    def bind(stream: Stream, reads: list[View], writes: list[View]) -> Callable[[], None]:
        # A compiled program owns its scratch memory and its events, so two lanes cannot share one.
        program = unbound.pop() if unbound else _compile(migraphx, model, case, examples)
        inputs = {port.name: view for port, view in zip(model.file.inputs, reads, strict=True)}
        arguments, elsewhere = _arguments(migraphx, program, inputs, writes)

        def compute() -> None:
            results = program.run_async(arguments, stream.address, "ihipStream_t")
            for index, view in elsewhere:
                device.submit([device.copy(view.address, results[index].data_ptr(), view.nbytes, stream)])

        return compute

    traits = EngineTraits(no_graph="MIGraphX cannot be captured as a graph")
    workload = model.workload(case, bind, examples, outputs, traits)

    def reference(*arrays: Any) -> Arrays:
        """The right outputs in MIGraphX's layout, which may be channels last: reordering would be timed."""
        assert workload.reference
        expected = zip(workload.reference(*arrays), layouts, strict=True)
        return [array.reshape(sizes).transpose(axes) for array, (sizes, axes) in expected]

    return replace(workload, reference=reference)


def _compile(migraphx: Any, model: OnnxModel, case: SuiteCase, examples: Arrays) -> Any:
    names = [port.name for port in model.file.inputs]
    sizes = {name: list(array.shape) for name, array in zip(names, examples, strict=True) if array.ndim}
    dtype = case.params.get("dtype")
    convert_to = None if dtype == model.file.precision else dtype
    try:
        program = migraphx.parse_onnx(str(model.file.path), map_input_dims=sizes)
        target = migraphx.get_target("gpu")
        if convert_to == "int8":
            rng = np.random.default_rng(_CALIBRATION_SEED)
            # An argument only points at its array, which this list keeps alive.
            sets = [model.inputs(rng) for _ in range(_CALIBRATION_SETS)]
            calibration = [dict(zip(names, map(migraphx.argument, arrays), strict=True)) for arrays in sets]
            migraphx.quantize_int8(program, target, calibration=calibration)
        elif convert_to:
            getattr(migraphx, f"quantize_{convert_to}")(program)
        program.compile(target, offload_copy=False)
    except RuntimeError as error:
        raise CaseError(
            *recognise(str(error)) or ("compile_error", f"MIGraphX: {str(error)[:400]}")
        ) from error
    return program


def _arguments(
    migraphx: Any, program: Any, inputs: dict[str, View], outputs: list[View]
) -> tuple[dict[str, Any], list[tuple[int, View]]]:
    """Bind each of the program's parameters. Also returns the outputs that have none, and must be copied."""
    arguments, elsewhere = {}, dict(enumerate(outputs))
    for name, shape in program.get_parameter_shapes().items():
        view, output = inputs.get(name), _OUTPUT_PARAMETER.fullmatch(name)
        if view and (shape.bytes(), _dtype(shape)) != (view.nbytes, view.dtype):
            raise HoldpaceError(f"MIGraphX wants input {name!r} as {shape}, not {view.dtype} {view.shape}")
        if not (view or output or name == "scratch"):
            raise HoldpaceError(f"MIGraphX wants a parameter {name!r}, which is no input of the file")
        # An output can be a slice of its parameter, which the executor's buffer could not hold.
        if not view and output and shape.bytes() == outputs[index := int(output[1] or 0)].nbytes:
            view = elsewhere.pop(index)
        arguments[name] = (
            migraphx.argument_from_pointer(shape, view.address) if view else migraphx.allocate_gpu(shape)
        )
    return arguments, list(elsewhere.items())


def _axes_in_memory(shape: Any) -> list[int]:
    strides = shape.strides()
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def _dtype(shape: Any) -> np.dtype[Any]:
    name = shape.type_string().removesuffix("_type")
    return float_type(_FLOATS[name]) if name in _FLOATS else np.dtype(name)
