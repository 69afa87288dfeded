"""Completing the OpenAPI description with the bodies and errors that routes get from their dependencies."""

from collections.abc import Iterator, Sequence
from typing import Any

from fastapi.dependencies.models import Dependant
from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute

from holdpace_service.web.bodies import JsonBody, read_body
from holdpace_service.web.problems import Problem, problems

_REFERENCE = "#/components/schemas/{model}"
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}


def complete_description(description: dict[str, Any], routes: Sequence[BaseRoute]) -> dict[str, Any]:
    """Add to FastAPI's own description, in place, and return it."""
    schemas = description["components"]["schemas"]
    for route in iter_route_contexts(routes):
        if not getattr(route, "include_in_schema", False):
            continue
        calls = list(dependencies_of(route.dependant))
        for method in route.methods or ():
            operation = description["paths"][route.path_format][method.lower()]
            # FastAPI gives errors the media type of the route's success.
            for answer in (each for status, each in operation["responses"].items() if int(status) >= 400):
                answer["content"] = _json(Problem.__name__)
            if "security" in operation:
                _declare(operation, 429)
                operation["responses"]["429"]["headers"] = _RETRY_AFTER
            if read_body in calls:
                _declare(operation, 400, 413, 415)
            for model in (call.model for call in calls if isinstance(call, JsonBody)):
                schema = model.model_json_schema(ref_template=_REFERENCE)
                for name, each in (schema.pop("$defs", {}) | {model.__name__: schema}).items():
                    schemas.setdefault(name, each)
                operation["requestBody"] = {"required": True, "content": _json(model.__name__)}
    return description


def dependencies_of(dependant: Dependant) -> Iterator[object]:
    """Yield a route's dependencies, in the order in which they run."""
    for inner in dependant.dependencies:
        yield from dependencies_of(inner)
        yield inner.call


def _declare(operation: dict[str, Any], *statuses: int) -> None:
    answers = {
        str(status): {"description": problem["description"], "content": _json(Problem.__name__)}
        for status, problem in problems(*statuses).items()
    }
    operation["responses"] = dict(sorted((answers | operation["responses"]).items()))


def _json(model: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(model=model)}}}
