"""Checking calls and answers against GitHub's own OpenAPI description."""

import json
from functools import cache

from openapi_schema_validator import OAS30Validator

from tests.support.forges.stage import CI_CACHE

DESCRIPTION = CI_CACHE / "github-openapi-24.0.0.json"


@cache
def _paths():
    return json.loads(DESCRIPTION.read_text(), object_hook=_with_null_among_choices)


def _with_null_among_choices(node):
    """The description means `nullable` to extend an `enum`, as it did before OpenAPI 3.0.3."""
    return node | {"enum": [*node["enum"], None]} if node.get("nullable") and "enum" in node else node


def faults(template, request, reply):
    """None are found without the description, which .ci/fetch-github-description gets."""
    if not DESCRIPTION.exists():
        return []
    operation = _paths()[template][request.method.lower()]
    parameters = {
        one["name"]: one["schema"] for one in operation.get("parameters", []) if one["in"] == "query"
    }
    found = [f"unknown parameter {name}" for name in request.query if name not in parameters]
    for name, schema in parameters.items():
        if value := request.query.get(name):
            found += _errors(schema, int(value) if schema.get("type") == "integer" else value)
    if "requestBody" in operation:
        schema = _schema(operation["requestBody"])
        found += [f"unknown field {name}" for name in request.json if name not in schema["properties"]]
        found += _errors(schema, request.json)
    described = operation["responses"].get(str(reply.status))
    if described is None:
        found.append(f"unknown status {reply.status}")
    elif "content" in described:
        # The items of a list are made alike.
        found += _errors(_schema(described), reply.body[:3] if isinstance(reply.body, list) else reply.body)
    return [f"{request.method} {template}: {fault}" for fault in found]


def _schema(part):
    return part["content"]["application/json"]["schema"]


def _errors(schema, value):
    # A discriminator names schemas by reference, and none is left. `oneOf` decides alone.
    plain = {key: part for key, part in schema.items() if key != "discriminator"}
    return [
        f"{error.json_path}: {error.message[-200:]}" for error in OAS30Validator(plain).iter_errors(value)
    ]
