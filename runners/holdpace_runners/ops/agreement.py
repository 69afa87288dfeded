"""Whether tensors are close enough to their reference, by the rule of `workload/tolerance.py`.

That rule takes a second for a large output, so what plainly passes it is let through on the device.
"""

from collections.abc import Iterable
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


def disagreement(
    got: Outputs, expected: Outputs, tolerance: float, other: Outputs | None = None
) -> str | None:
    """Describe the first output that is wrong, if one is. `other` holds the answers to other inputs."""
    for name, output in got.items():
        values, right = _flat(output, output), _flat(expected[name], output)
        others = [_flat(other[name], output)] if other else []
        if torch.equal(values, right) or _plainly_close(values, right, others, tolerance):
            continue
        is_unwritten = (
            output.itemsize > 1 and ((values == poison_value(values.dtype)) & (values != right)).any()
        )
        deviation = worst_deviation(
            [_array(values)],
            [_array(right)],
            [[_array(each)] for each in others],
            exact_integers=tolerance <= TOLERANCES["fp32"] or bool(is_unwritten),
        )
        if deviation.error > tolerance:
            return _describe(deviation, name, output)
    return None


def _flat(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """A tensor's real numbers in one row, in a type that every operator takes."""
    tensor = tensor.to(like.device)
    if like.is_complex():
        tensor = torch.view_as_real(tensor.to(torch.complex128).resolve_conj())
    elif like.is_floating_point():
        tensor = tensor.to(torch.float64 if like.dtype == torch.float64 else torch.float32)
    elif tensor.dtype != like.dtype:
        tensor = tensor.to(like.dtype)
    return tensor.reshape(-1)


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


def _describe(deviation: Deviation, name: str, output: torch.Tensor) -> str:
    flat, index = deviation.index[0] // (2 if output.is_complex() else 1), []
    for size in reversed(output.shape):
        flat, at = divmod(flat, size)
        index.append(at)
    return str(replace(deviation, index=tuple(reversed(index)))).replace("output 0", name, 1)
