"""Params: the settings that make one case of a benchmark, in one spelling."""

import json
import math
import re
from collections.abc import Mapping
from functools import lru_cache

Scalar = bool | int | float | str | None
Params = dict[str, Scalar]

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")
_BOOLEANS = {"true": True, "false": False}


def canonical(value: Scalar) -> Scalar:
    """Make `64`, `64.0` and `"64"` one value.

    Text becomes a number only if it is that number's own spelling, so the version "1.10" is not 1.1.
    """
    if isinstance(value, str):
        if _INTEGER.fullmatch(value):
            return int(value)
        if not (_DECIMAL.fullmatch(value) and repr(float(value)) == value):
            return _BOOLEANS.get(value, value)
        value = float(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("must be a finite number")
        if value.is_integer():
            return int(value)
    return value


def params_key(params: Mapping[str, Scalar]) -> str:
    """A key that is equal for equal params in any order. It is text, as Python holds `True` and `1` equal."""
    return _key_of(**params)


# A suite has many cases and few sets of params.
@lru_cache(maxsize=256, typed=True)
def _key_of(**params: Scalar) -> str:
    return json.dumps(params, sort_keys=True, separators=(",", ":"))


def value_text(value: Scalar) -> str:
    """A param's value as people write it: as in JSON, but text has no quotes."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else json.dumps(value)


def params_text(params: Mapping[str, Scalar]) -> str:
    """Params as people read them, such as `batch=8 dtype=fp16`."""
    return " ".join(f"{name}={value_text(value)}" for name, value in sorted(params.items()))


def params_from_text(text: str) -> Params:
    """The params in a JSON object, or in `name=value` words. Raises ValueError if it is neither."""
    params: Params
    if text.startswith("{"):
        params = json.loads(text)
    else:
        words = (word.split("=", 1) for word in re.split(r"[ ,;](?=[^ ,;=]++=)", text) if word)
        params = {name: None if value == "null" else value.rstrip(" ,;") for name, value in words}
    if not all(isinstance(value, Scalar) for value in params.values()):
        raise ValueError(text)
    return {name: canonical(value) for name, value in params.items()}
