"""The shapes and the random values of an ONNX file's inputs, from the file and the suite together."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdpace.errors import HoldpaceError, suggest
from holdpace.files import naming
from holdpace.params import Params
from holdpace_runners.engines.onnx_file import Port
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.schema import Input
from holdpace_runners.workload.base import MakeInputs, is_float

# Each size is a number, or the name of a param.
Sizes = Sequence[int | str]
Draw = Callable[[np.random.Generator], NDArray[Any]]


def plan_inputs(ports: list[Port], case: SuiteCase) -> tuple[MakeInputs, int]:
    """Resolve the inputs' shapes.

    Returns the function that draws them, and the batch that they really hold.
    """
    given, names = case.definition.inputs, [port.name for port in ports]
    for name in given:
        if name not in names:
            raise HoldpaceError(f"inputs.{name}: the file has no such input, {suggest(name, names)}")
    params: Params = {"batch": 1, **case.params}
    batch_names = {port.sizes[0] for port in ports if port.sizes and port.sizes[0]}
    all_sizes, shapes, draws = [], [], []
    for port in ports:
        with naming(f"inputs.{port.name}"):
            wanted = given.get(port.name, Input())
            sizes = _sizes_in_file(port, params, batch_names) if wanted.shape is None else wanted.shape
            shape = tuple(_number(size, params) for size in sizes)
            _require_fit(port, shape)
            draws.append(_random_values(port, shape, wanted))
        all_sizes.append(sizes)
        shapes.append(shape)

    batch = _number("batch", params)
    if any(shapes) and not any("batch" in (wanted.shape or ()) for wanted in given.values()):
        # A vector beside the real inputs is a time step or a scale, whose length says nothing.
        main = max(range(len(ports)), key=lambda index: min(len(shapes[index]), 2))
        real = batch if "batch" in all_sizes[main] else shapes[main][0]
    else:
        real = batch if any(shapes) else 1
    if real != batch and "batch" in case.definition.params:
        raise HoldpaceError(f"params.batch is {batch}, but the inputs have a fixed batch of {real}")
    return lambda rng: [draw(rng) for draw in draws], real


def _sizes_in_file(port: Port, params: Params, batch_names: set[int | str]) -> Sizes:
    if port.sizes is None:
        raise HoldpaceError("the file gives no shape: give it in the suite")
    sizes: list[int | str] = []
    for axis, size in enumerate(port.sizes):
        if isinstance(size, int) or size in params:
            sizes.append(size)
        elif axis == 0 or size in batch_names:
            sizes.append("batch")
        else:
            raise HoldpaceError(
                f"the file leaves axis {axis} of {_text(port.sizes)} open: give the shape in the suite"
            )
    return sizes


def _number(size: int | str, params: Params) -> int:
    if isinstance(size, int):
        return size
    if size not in params:
        raise HoldpaceError(f"the size {size!r} is no param, {suggest(size, params)}")
    value = params[size]
    if type(value) is not int or value < 1:
        raise HoldpaceError(f"params.{size} is a size, so must be a whole number from 1 (got {value!r})")
    return value


def _require_fit(port: Port, shape: tuple[int, ...]) -> None:
    if port.sizes is not None and (
        len(shape) != len(port.sizes)
        or any(
            isinstance(fixed, int) and fixed != size for fixed, size in zip(port.sizes, shape, strict=True)
        )
    ):
        raise HoldpaceError(f"the shape {_text(shape)} does not fit the file's fixed {_text(port.sizes)}")


def _random_values(port: Port, shape: tuple[int, ...], wanted: Input) -> Draw:
    dtype, low, high = port.dtype, wanted.low, wanted.high
    if low is None and high is None:
        if "mask" in port.name.lower():
            # A random mask can hide a whole row, whose softmax is then not a number.
            low = high = 1
        elif is_float(dtype):
            return lambda rng: np.asarray(rng.standard_normal(shape, np.float32)).astype(dtype)
        elif dtype.kind != "b" and dtype.itemsize == 1:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    # Wider integers are mostly indices, and 0 and 1 are within nearly every table.
    least = low if low is not None else 0 if high is None or high > 0 else high - 1
    most = high if high is not None else least + 1
    if not (math.isfinite(least) and math.isfinite(most) and least <= most):
        raise HoldpaceError(f"there are no values from low = {least:g} to high = {most:g}")
    if is_float(dtype):
        return lambda rng: rng.uniform(least, most, shape).astype(dtype)
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    first, last = max(math.ceil(least), limits[0]), min(math.floor(most), limits[1])
    if first > last:
        raise HoldpaceError(f"{dtype} has no values from low = {least:g} to high = {most:g}")
    return lambda rng: np.asarray(rng.integers(first, last, shape, dtype, endpoint=True))


def _text(sizes: Sizes) -> str:
    return f"[{', '.join(str(size or '?') for size in sizes)}]"
