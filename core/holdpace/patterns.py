"""Picking cases: a benchmark's name and `param=value` words, each of which may hold `*` and `?`."""

import glob
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from holdpace.params import Scalar, value_text


def pattern_of(benchmark: str, params: Mapping[str, Scalar]) -> str:
    """The pattern that picks exactly this case."""
    return shlex.join([benchmark, *_param_words(params)])


def portable_pattern_of(benchmark: str, params: Mapping[str, Scalar]) -> str:
    """What `--only` takes to pick this case. Without the device, it fits on a developer's own machine too."""
    return pattern_of(benchmark, {name: value for name, value in params.items() if name != "device"})


def shell_word(word: str) -> str:
    """As `shlex.quote`, but a pattern that has quotes of its own stays readable."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def matches(pattern: str, benchmark: str, params: Mapping[str, Scalar]) -> bool:
    """Every word of the pattern must fit. A name as it stands always fits, whatever it holds."""
    settings = _param_words(params)

    def fits(word: str) -> bool:
        if word == benchmark or word in settings:
            return True
        return any(fnmatchcase(text, word) for text in (settings if "=" in word else [benchmark]))

    return pattern == benchmark or all(map(fits, _words(pattern)))


def after_rename(pattern: str, old: str, new: str) -> str | None:
    """What picks under the name `new` the cases that `pattern` picked under `old`.

    None if it picked none of them, or still does.
    """
    name = new if "=" in new else glob.escape(new)
    if pattern == old:
        return shlex.quote(name)
    words = _words(pattern)
    of_name = [word for word in words if word == old or "=" not in word]
    fits_old, fits_new = (
        all(word == each or fnmatchcase(each, word) for word in of_name) for each in (old, new)
    )
    if fits_new or not fits_old:
        return None
    return shlex.join([name, *(word for word in words if word not in of_name)])


def _param_words(params: Mapping[str, Scalar]) -> list[str]:
    return [f"{name}={value_text(value)}" for name, value in params.items()]


@lru_cache(maxsize=256)
def _words(pattern: str) -> list[str]:
    try:
        return shlex.split(pattern) or [pattern]
    except ValueError:
        return [pattern]
