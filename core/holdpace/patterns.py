"""Picking cases: a benchmark's name and `param=value` words, each of which may hold `*` and `?`."""

import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from holdpace.params import Scalar, value_text


def pattern_of(benchmark: str, params: Mapping[str, Scalar]) -> str:
    """The pattern that picks exactly this case."""
    return shlex.join([benchmark, *_param_words(params)])


def matches(pattern: str, benchmark: str, params: Mapping[str, Scalar]) -> bool:
    """Every word of the pattern must fit. A name as it stands always fits, whatever it holds."""
    settings = _param_words(params)

    def fits(word: str) -> bool:
        if word == benchmark or word in settings:
            return True
        return any(fnmatchcase(text, word) for text in (settings if "=" in word else [benchmark]))

    return pattern == benchmark or all(map(fits, _words(pattern)))


def _param_words(params: Mapping[str, Scalar]) -> list[str]:
    return [f"{name}={value_text(value)}" for name, value in params.items()]


@lru_cache(maxsize=256)
def _words(pattern: str) -> list[str]:
    try:
        return shlex.split(pattern) or [pattern]
    except ValueError:
        return [pattern]
