"""Whether tensors are close enough to their reference, by the rule of `workload/tolerance.py`.

That rule takes a second for a large output, so what plainly passes it is let through on the device.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray

from holdpace_runners.ops.tensors import Outputs, poison_value
from holdpace_runners.workload.tolerance import (
    LEAST_MASK,
    NEARER,
    TOLERANCES,
    WHOLE_OUTPUT_WEIGHT,
    Deviation,
    worst_deviation,
)

_TYPE_NAMES = {torch.float16: "fp16", torch.bfloat16: "bf16"}


def tolerance_for(inputs: Iterable[torch.Tensor], outputs: Outputs) -> float:
    """The tolerance for the narrowest floating-point type. Eight bits count only in an output."""
    names = [_TYPE_NAMES.get(tensor.dtype, "fp32") for tensor in (*inputs, *outputs.values())]
    names += ["int8" for tensor in outputs.values() if tensor.is_floating_point() and tensor.itemsize == 1]
    return max(TOLERANCES[name] for name in names)


def tolerance_earned(inputs: Sequence[torch.Tensor], got: Outputs, expected: Outputs) -> float:
    """The most error that the types justify. By narrowing its outputs a function earns their rounding."""
    is_quantised = any(tensor.itemsize == 1 and tensor.dtype != torch.bool for tensor in inputs)
    if is_quantised or not any(tensor.is_floating_point() for tensor in inputs):
        return torch.inf
    steps = [
        torch.finfo(tensor.dtype).eps
        for tensor in got.values()
        if tensor.dtype.itemsize <= 2 and tensor.is_floating_point()
    ]
    return tolerance_for(inputs, expected) + 2 * max(steps, default=0)


def disagreement(
    got: Outputs,
    expected: Outputs,
    tolerance: float,
    other: Outputs | None = None,
    *,
    exact_integers: bool = False,
) -> str | None:
    """Describe the first output that is wrong, if one is. `other` holds the answers to other inputs."""
    for name, output in got.items():
        dtype = common_type(output, expected[name])
        values, right = flat(output, dtype, output.device), flat(expected[name], dtype, output.device)
        others = [flat(other[name], dtype, output.device)] if other else []
        if torch.equal(values, right) or _plainly_close(values, right, others, tolerance):
            continue
        is_unwritten = (
            output.itemsize > 1 and ((values == poison_value(output.dtype)) & (values != right)).any()
        )
        deviation = worst_deviation(
            [_array(values)],
            [_array(right)],
            [[_array(each)] for each in others],
            exact_integers=exact_integers or tolerance <= TOLERANCES["fp32"] or bool(is_unwritten),
        )
        if deviation.error > tolerance:
            return _describe(deviation, name, output.shape, dtype)
    return None


def common_type(output: torch.Tensor, right: torch.Tensor) -> torch.dtype:
    """A type that every operator takes, and in which the reference loses nothing that the output has lost."""
    if output.is_complex() or right.is_complex():
        return torch.complex128
    if output.is_floating_point():
        return torch.float64 if output.dtype == torch.float64 else torch.float32
    if right.is_floating_point():
        return torch.float64 if right.double().frac().any() else torch.int64
    # Signed or not, the same bits are the same answer.
    is_alike = output.itemsize == right.itemsize and (output.dtype == torch.bool) == (
        right.dtype == torch.bool
    )
    return output.dtype if is_alike else torch.int64


def flat(tensor: torch.Tensor, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """A tensor's real numbers in one row."""
    tensor = tensor.to(device).to(dtype)
    return (torch.view_as_real(tensor.resolve_conj()) if dtype.is_complex else tensor).reshape(-1)


def _plainly_close(
    got: torch.Tensor, right: torch.Tensor, others: list[torch.Tensor], tolerance: float
) -> bool:
    """A test that is stricter than the rule: what may be a mask adds nothing to the typical size."""
    if not got.is_floating_point():
        return False
    error, size = (got - right).abs_(), right.abs()
    largest = size.max()
    if not largest < LEAST_MASK:
        error = error.masked_fill_(got == right, 0)
        size = size.masked_fill_(size.isinf(), 0)
        size = size.masked_fill_(size == size.max(), 0)
    distance, length = float(error.norm()), float(size.norm())
    return (
        0 < length < torch.inf
        and WHOLE_OUTPUT_WEIGHT * distance <= tolerance * length
        and float(error.div_(size.add_(length / got.numel() ** 0.5)).max()) <= tolerance
        and all(NEARER * float((got - other).nan_to_num_(0, 0, 0).norm()) >= distance for other in others)
    )


def _array(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()


def _describe(deviation: Deviation, name: str, shape: Sequence[int], dtype: torch.dtype) -> str:
    number, index = deviation.index[0] // (2 if dtype.is_complex else 1), []
    for size in reversed(shape):
        number, at = divmod(number, size)
        index.append(at)
    return str(replace(deviation, index=tuple(reversed(index)))).replace("output 0", name, 1)
