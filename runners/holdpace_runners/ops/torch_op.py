"""A function of tensors, as users hand it over."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from holdpace.errors import HoldpaceError


@dataclass(frozen=True)
class TorchOp:
    """A function of tensors, timed on the device.

    `make_inputs()` gives a tuple of fresh random arguments, and `function(*arguments)` returns a tensor or
    several. `reference(*arguments)` returns the right values.

    `bytes` and `flops` count what one call moves and computes. `in_place` lists the positions of the
    arguments that the function writes to.
    """

    function: Callable[..., Any]
    make_inputs: Callable[[], Sequence[Any]]
    reference: Callable[..., Any] | None = None
    bytes: float | None = None
    flops: float | None = None
    in_place: Sequence[int] = ()

    def __post_init__(self) -> None:
        for name in ("function", "make_inputs", *(["reference"] if self.reference is not None else [])):
            if not callable(given := getattr(self, name)):
                raise HoldpaceError(f"TorchOp: {name} must be a function, not {type(given).__name__}")
        for name in ("bytes", "flops"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, Real) and 0 <= float(count) < math.inf):
                raise HoldpaceError(f"TorchOp: {name} must be a number, 0 or more (got {count!r})")
        positions = self.in_place
        if not isinstance(positions, Sequence) or any(type(at) is not int or at < 0 for at in positions):
            raise HoldpaceError(
                f"TorchOp: in_place must list the positions of arguments, such as [0] (got {positions!r})"
            )
