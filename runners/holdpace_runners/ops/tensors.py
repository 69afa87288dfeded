"""Finding the tensors in an operator's arguments and results, and copying them with their layout."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from holdpace.errors import HoldpaceError

# Tensors by a name that says where each is, such as "output[0]" or "argument 1".
Outputs = dict[str, torch.Tensor]
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Inputs:
    """One set of arguments, in memory of its own.

    Tensors keep their strides and offsets, and those that shared memory still do. Anything else is passed on.
    """

    def __init__(self, arguments: Sequence[Any], move_to: torch.device | None = None) -> None:
        copies: dict[tuple[torch.device, int], torch.Tensor] = {}
        self.tensors: list[torch.Tensor] = []
        # What must be the same at every draw.
        self.signature: list[object] = []

        def own_copy(leaf: Any) -> object:
            if not is_dense(leaf):
                if isinstance(leaf, int | float | str | None):
                    self.signature.append(repr(leaf))
                return leaf
            key = leaf.device, leaf.untyped_storage().data_ptr()
            if key not in copies:
                copies[key] = _memory_of(leaf).to(move_to or leaf.device, copy=True)
            memory, layout = copies[key], (leaf.storage_offset(), tuple(leaf.shape), leaf.stride())
            tensor = memory.new_empty(0, dtype=leaf.dtype).set_(memory.untyped_storage(), *layout)
            tensor = (tensor.conj() if leaf.is_conj() else tensor).requires_grad_(leaf.requires_grad)
            self.tensors.append(tensor)
            self.signature.append((leaf.dtype, *layout, len(memory), list(copies).index(key)))
            return tensor

        self.arguments: tuple[Any, ...] = map_arguments(own_copy, tuple(arguments))
        self.memory = list(copies.values())

    def copy(self) -> Self:
        return type(self)(self.arguments)

    def refill(self, source: "Inputs") -> None:
        """Take the values of `source`. Addresses and version counters stay, so neither can key a cache."""
        for own, other in zip(self.memory, source.memory, strict=True):
            own.copy_(other)

    def has_values_of(self, other: "Inputs") -> bool:
        return all(map(torch.equal, self.memory, other.memory))

    def at(self, position: int) -> list[torch.Tensor]:
        """The tensors in one argument."""
        return [leaf for leaf in leaves_of(self.arguments[position]) if is_dense(leaf)]

    def floats(self) -> Iterator[torch.Tensor]:
        """The memory that holds floating-point numbers of one type, of 16 bits or more, as that type."""
        for memory in filter(len, self.memory):
            address = memory.data_ptr()
            dtype, *others = {t.dtype for t in self.tensors if t.untyped_storage().data_ptr() == address}
            if (
                dtype.is_floating_point
                and dtype.itemsize > 1
                and not (others or len(memory) % dtype.itemsize)
            ):
                yield memory.view(dtype)

    def changed(self, original: "Inputs", allowed: Sequence[int]) -> int | None:
        """The position of an argument that differs from `original`, leaving out the memory of `allowed`."""
        free = {tensor.untyped_storage().data_ptr() for at in allowed for tensor in self.at(at)}
        for position in range(len(self.arguments)):
            for own, other in zip(self.at(position), original.at(position), strict=True):
                is_free = own.untyped_storage().data_ptr() in free
                if not is_free and not torch.equal(_memory_of(own), _memory_of(other)):
                    return position
        return None


def map_arguments(change: Callable[[Any], object], value: Any) -> Any:
    """A copy of nested tuples, lists, dicts, dataclasses and namespaces, with each leaf changed."""

    def visit(leaf: Any) -> object:
        if not (fields := _fields(leaf)):
            return change(leaf)
        record = copy.copy(leaf)
        for name, inner in fields.items():
            # It may be frozen.
            object.__setattr__(record, name, map_arguments(change, inner))
        return record

    return tree_map(visit, value)


def leaves_of(value: object) -> Iterator[Any]:
    """All that `map_arguments` would change."""
    for leaf in tree_leaves(value):
        yield from leaves_of(fields) if (fields := _fields(leaf)) else [leaf]


def is_dense(value: object) -> bool:
    """Whether it is an ordinary tensor: strided, and of no subclass."""
    return (
        isinstance(value, torch.Tensor)
        and type(value) in _PLAIN
        and value.layout == torch.strided
        and not (value.is_nested or value.is_quantized)
    )


def outputs_of(result: object, inputs: Inputs, in_place: Sequence[int]) -> Outputs:
    """What a call gave: all that it returned, then the arguments that it writes to and did not return."""
    outputs = dict(_leaves(result, "output"))
    returned = {(tensor.data_ptr(), tensor.numel()) for tensor in outputs.values()}
    for position in in_place:
        for name, tensor in _leaves(inputs.arguments[position], f"argument {position}"):
            if (tensor.data_ptr(), tensor.numel()) not in returned:
                outputs[name] = tensor
    return outputs


def poison(outputs: Outputs) -> None:
    """Fill outputs with NaN, or with their type's largest integer, so that what is not written shows."""
    with torch.inference_mode():
        for tensor in outputs.values():
            tensor.fill_(poison_value(tensor.dtype))


def poison_value(dtype: torch.dtype) -> float:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.nan
    return True if dtype == torch.bool else torch.iinfo(dtype).max


def touched_bytes(tensors: Sequence[torch.Tensor]) -> int:
    """The size of tensors, counting a broadcast one or one that is given twice only once."""
    sizes = {each.data_ptr(): min(each.nbytes, each.untyped_storage().nbytes()) for each in tensors}
    return sum(sizes.values())


def _memory_of(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _leaves(value: object, path: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        if not is_dense(value):
            # A subclass could put its work off until someone looks at it.
            raise HoldpaceError(f"TorchOp: {path} must be a plain dense tensor, not {type(value).__name__}")
        yield path, value.detach()
    elif isinstance(value, int | float | np.ndarray | np.number):
        yield path, torch.as_tensor(value)
    elif isinstance(value, Mapping | list | tuple):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(inner, f"{path}[{key!r}]")
    else:
        for name, inner in _fields(value).items():
            yield from _leaves(inner, f"{path}.{name}")


def _fields(value: Any) -> dict[str, object]:
    """The fields of a dataclass or a namespace. Anything else has none."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return dict(vars(value)) if isinstance(value, SimpleNamespace) else {}
