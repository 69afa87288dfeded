"""Searching and sorting the cases in a table."""

from typing import Annotated

from fastapi import Query

from holdpace.params import Params, Scalar, params_text, value_text
from holdpace.schema import Name

Search = Annotated[Name | None, Query(max_length=200)]


def is_found(search: str | None, params: Params, *names: str | None) -> bool:
    """Every word must occur, in any case, in a name or in `param=value`."""
    if not search:
        return True
    text = " ".join([params_text(params), *filter(None, names)]).casefold()
    return all(word in text for word in search.casefold().split())


def case_order(benchmark: str, params: Params) -> tuple[object, ...]:
    return (
        benchmark.casefold(),
        benchmark,
        sorted((name, value_order(value)) for name, value in params.items()),
    )


def value_order(value: Scalar) -> tuple[bool, float, str]:
    """Numbers come first and by size, so that batch 8 stands before batch 64."""
    return (
        (False, value, value_text(value)) if isinstance(value, int | float) else (True, 0, value_text(value))
    )
