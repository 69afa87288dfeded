"""Reading the user's globals, and the libraries that they name, so that a change to either shows."""

import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

# Watched even if the user's modules do not name them.
_ALWAYS = ("time", "builtins", "numpy", "torch", "torch.cuda", "torch.nn.functional", "triton.language")
# Of these, only the modules and classes that the user names are watched. All would take too long.
_LARGE = ("torch", "triton", "numpy", "holdpace", "holdpace_runners")
_MOST_MODULES_OF_A_PACKAGE = 200
_PLAIN = (bool, int, float, str)
_DEPTH = 4
_MOST_ITEMS = 1000


class Namespaces:
    """The user's `own` modules, and the functions and settings of the libraries that those import."""

    def __init__(self, own: Mapping[str, ModuleType]) -> None:
        self._own = own
        named = [value for module in own.values() for value in vars(module).values()]
        self._classes = {each for each in named if _is(each, type) and each.__module__ not in own}
        if torch := sys.modules.get("torch"):
            self._classes.add(torch.Tensor)
        self._members = {
            name: _functions_and_settings(name)
            for name in _libraries(named) - own.keys()
            if isinstance(sys.modules.get(name), ModuleType)
        }

    def read(self) -> Iterator[tuple[str, object]]:
        """Each namespace in words, with a value that changes when it does."""
        for name, keys in self._members.items():
            members = getattr(sys.modules.get(name), "__dict__", {})
            yield f"a function or setting of {name}", [self._outline(members.get(key), 0) for key in keys]
        for kind in self._classes:
            methods = {key: id(value) for key, value in vars(kind).items() if callable(value)}
            yield f"a method of {kind.__module__}.{kind.__qualname__}", methods
        for name, module in self._own.items():
            yield f"a global of {name}", self._outline(_public(vars(module)), _DEPTH)

    def _outline(self, value: Any, depth: int) -> object:
        """A value that changes when `value` does, as far as plain data and the user's own objects go."""
        kind = type(value)
        if kind in _PLAIN or value is None:
            return repr(value)
        if kind.__name__ in ("Autotuner", "Heuristics"):
            _forget_tuning(value)
        if not depth:
            return id(value)
        if issubclass(kind, dict | list | tuple | set | deque):
            items = [*value, *value.values()] if issubclass(kind, dict) else list(value)
            return len(items), [self._outline(item, depth - 1) for item in items[-_MOST_ITEMS:]]
        if hasattr(kind, "cache_info"):
            return id(value), value.cache_info().currsize
        return id(value), [self._outline(part, depth - 1) for part in self._parts(value)]

    def _parts(self, value: Any) -> Iterator[object]:
        """Where an object keeps what a case could change."""
        kind = type(value)
        if kind is FunctionType and value.__module__ in self._own:
            yield from (value.__defaults__, vars(value))
            for cell in value.__closure__ or ():
                with suppress(ValueError):
                    yield cell.cell_contents
        elif kind is partial:
            yield from (value.args, value.keywords)
        elif kind is ContextVar:
            yield value.get(None)
        elif (
            kind in (SimpleNamespace, Namespace)
            or (value if _is(value, type) else kind).__module__ in self._own
        ):
            yield _public(getattr(value, "__dict__", {}))
        if (torch := sys.modules.get("torch")) and _is(value, torch.nn.Module):
            yield repr([(type(each), each.training) for each in value.modules()])
            yield repr([(each.dtype, each.device) for each in value.parameters()])


def _forget_tuning(kernel: Any) -> None:
    """Triton would give the next case this one's choice, if its key leaves a size out."""
    while type(kernel).__module__.startswith("triton.") and hasattr(kernel, "fn"):
        if type(kernel).__name__ == "Autotuner":
            kernel.cache.clear()
        kernel = kernel.fn


def _is(value: object, kind: type) -> bool:
    """`isinstance`, without asking the value, which would wake a lazy proxy."""
    return issubclass(type(value), kind)


def _libraries(named: list[Any]) -> set[str]:
    """The modules among the values, and all of each package that they, or functions and classes, are from."""
    modules = {vars(each).get("__name__", "") for each in named if _is(each, ModuleType)}
    sources = {str(each.__module__) for each in named if _is(each, type) or _is(each, FunctionType)}
    packages = {name.partition(".")[0] for name in modules | sources} - {*_LARGE, *sys.stdlib_module_names}
    for package in packages:
        whole = [name for name in sys.modules if name.partition(".")[0] == package]
        modules.update(whole if len(whole) <= _MOST_MODULES_OF_A_PACKAGE else ())
    return modules.union(_ALWAYS)


def _functions_and_settings(module: str) -> list[str]:
    """The names of what a library can call, and of its public plain values. The rest is its bookkeeping."""
    return [
        name
        for name, value in vars(sys.modules[module]).items()
        if callable(value) or (type(value) in _PLAIN and not name.startswith("_"))
    ]


def _public(members: Any) -> dict[str, object]:
    """A namespace without the data that Python itself keeps there, such as `__warningregistry__`."""
    return {name: value for name, value in members.items() if not name.startswith("__") or callable(value)}
