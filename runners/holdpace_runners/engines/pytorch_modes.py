"""PyTorch dispatch modes that intercept a model's operators for the checks. Neither is used while timing."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from holdpace_runners.devices.base import Stream


class HigherPrecision(TorchDispatchMode):
    """Computes in fp32 in place of a 16-bit type, and in fp64 in place of fp32.

    Weights are widened one operator at a time, so a large model never needs a second copy.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._wide = torch.float64 if dtype == torch.float32 else torch.float32

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(torch.dtype, self._wider_type, (args, kwargs or {}))
        # A view must be of the tensor itself. It is widened when something computes with it.
        if func.is_view:
            return func(*args, **kwargs)
        wide_args, wide_kwargs = tree_map_only(torch.Tensor, self._widen, (args, kwargs))
        result = func(*wide_args, **wide_kwargs)
        # An operator that writes in place wrote to the wide copy of a narrow input or buffer.
        for index, argument in enumerate(func._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                own, wide = (
                    (args[index], wide_args[index])
                    if index < len(args)
                    else (kwargs.get(argument.name), wide_kwargs.get(argument.name))
                )
                if isinstance(own, torch.Tensor) and wide is not own:
                    own.copy_(wide)
                    if result is wide:
                        return own
        return tree_map_only(torch.Tensor, self._widen, result)

    def _widen(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self._wider_type(tensor.dtype))

    def _wider_type(self, dtype: torch.dtype) -> torch.dtype:
        if dtype.is_complex:
            return torch.promote_types(dtype, self._wide)
        return self._wide if dtype.is_floating_point and dtype.itemsize < self._wide.itemsize else dtype


class WatchStreams(TorchDispatchMode):
    """Says, before each operator, which stream it will run on."""

    def __init__(self, before: Callable[[Stream], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._before = before

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._before(Stream(torch.cuda.current_stream().cuda_stream))
        return func(*args, **kwargs or {})
