"""Telling an integer that rounding may have flipped, such as an arg-max, from one that is wrong."""

from collections.abc import Callable, Iterator

import torch

from holdpace_runners.failures import CaseError
from holdpace_runners.ops.agreement import common_type, flat
from holdpace_runners.ops.tensors import Inputs, Outputs, poison_value

# In tolerances. For a 16-bit type that is 16 roundings, so a near tie hardly ever withstands every nudge.
_NUDGE, _LARGEST_NUDGE = 0.4, 0.2
_NUDGES_EACH_WAY = 8
# Of this many elements or more, rounding does not flip half.
_MANY = 64


def settle_near_ties(
    got: Outputs, expected: Outputs, answer_to: Callable[[Inputs], Outputs], inputs: Inputs, tolerance: float
) -> Outputs:
    """`expected`, with the integers of `got` wherever slightly other inputs change the right answer too."""
    settled = dict(expected)
    differing = [name for name, output in got.items() if _may_be_flipped(output, expected[name])]
    if not differing:
        return settled

    def row(outputs: Outputs, name: str) -> torch.Tensor:
        return flat(outputs[name], torch.int64, got[name].device)

    size = min(_NUDGE * tolerance, _LARGEST_NUDGE)
    steady = {name: row(got, name) != row(expected, name) for name in differing}
    for nudged in _nudged(inputs, size):
        try:
            answer = answer_to(nudged)
        except CaseError:
            continue
        for name in differing:
            right = row(expected, name)
            steady[name] &= row(answer, name) == right
            if got[name].itemsize == 1:
                # A quantiser's largest value sets the scale, so no nudge moves it, though rounding does.
                steady[name] &= ((row(got, name) - right).abs() > 1) | (size * right.abs() < 1)
        if not any(each.any() for each in steady.values()):
            break
    for name in differing:
        values = row(got, name)
        if got[name].itemsize > 1:
            steady[name] |= values == poison_value(got[name].dtype)
        settled[name] = torch.where(steady[name], row(expected, name), values)
    return settled


def _may_be_flipped(output: torch.Tensor, right: torch.Tensor) -> bool:
    dtype = common_type(output, right)
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.uint64:
        return False
    differing = int((flat(output, dtype, output.device) != flat(right, dtype, output.device)).sum())
    return differing > 0 and (output.numel() < _MANY or 2 * differing <= output.numel())


def _nudged(inputs: Inputs, size: float) -> Iterator[Inputs]:
    """Copies in which each floating-point number is off by a share of up to `size`, one way and the other."""
    for seed in range(_NUDGES_EACH_WAY if any(True for _ in inputs.floats()) else 0):
        for way in (size, -size):
            nudged = inputs.copy()
            for number, values in enumerate(nudged.floats()):
                draws = torch.Generator(values.device).manual_seed(number * _NUDGES_EACH_WAY + seed)
                shares = torch.rand(len(values), generator=draws, device=values.device)
                values.copy_(values * (1 + way * (2 * shares - 1)))
            yield nudged
