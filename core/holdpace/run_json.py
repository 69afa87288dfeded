"""Parsing JSON text, and checking that it is a run. Files and uploads both come through here."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from holdpace.errors import HoldpaceError
from holdpace.limits import Limits, check_run_limits
from holdpace.schema import Run
from holdpace.text import cut_middle, one_line
from holdpace.validation import validate

AnyRun = TypeVar("AnyRun", bound=Run)
_CONTENT = re.compile(r"\S")
# Makes a JSON object from its keys and values, in the order in which they were written.
ObjectBuilder = Callable[[list[tuple[str, Any]]], dict[str, Any]]


def object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. A repeated key is refused, as one of its values would silently be lost."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise HoldpaceError(f"the key {one_line(key, 60)!r} appears twice in one object")
    return fields


def json_documents(
    text: str, limits: Limits, build_object: ObjectBuilder = object_with_unique_keys
) -> Iterator[tuple[int, Any]]:
    """Each JSON document in `text`, with the line on which it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=build_object)
    line, start, end = 1, 0, 0
    while found := _CONTENT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            raise HoldpaceError(
                f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}"
            ) from None
        except RecursionError:
            limits.require("max_nesting", limits.max_nesting + 1, f"line {line}", "levels of nesting")
        except ValueError:
            raise HoldpaceError(f"line {line}: not valid JSON: a number has too many digits") from None
        yield line, document


def parse_run(document: Any, kind: type[AnyRun], limits: Limits) -> AnyRun:
    """Check parsed JSON against the limits and the schema, and shorten its long messages and logs."""
    check_run_limits(document, limits)
    run = validate(kind, document)
    for result in run.results:
        for side in filter(None, (result, result.base)):
            if side.message:
                side.message = cut_middle(side.message, limits.max_message_bytes)
            if side.log:
                side.log = cut_middle(side.log, limits.max_message_bytes)
    return run
