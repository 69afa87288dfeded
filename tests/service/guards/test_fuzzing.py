"""Generated requests. `TEST_FUZZ_EXAMPLES=200` makes the pass longer, and adds SQLite."""

import os
import re
from collections import defaultdict
from urllib.parse import quote

import pytest
import schemathesis
from fastapi.dependencies.utils import get_flat_params
from fastapi.testclient import TestClient
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from holdpace.limits import Limits
from tests.service.guards.routes import QUERY, routes_of
from tests.service.guards.stock import answer_as_a_forge, stock

LONG_PASS = int(os.environ.get("TEST_FUZZ_EXAMPLES", 0))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
ODD = ["\0", "-1", "9" * 30, "nan", '{"a":[NaN]}', "[" * 2000, "'\"<odd>%_\\‮"]
schemathesis.serializer.alias("application/jsonl", "text/plain")
on_the_stricter = pytest.mark.parametrize(
    "database_url", ["postgresql", "sqlite"] if LONG_PASS else ["postgresql"], indirect=True
)


@pytest.fixture
def stocked(api, mock):
    api.app.state.limits = Limits(max_requests=10**9)
    return stock(api, mock(answer_as_a_forge))


def test_every_reference_of_the_description_resolves(sqlite_api):
    answer = sqlite_api.http.get("/openapi.json")
    references = set(re.findall(r'"\$ref":"([^"]*)"|"(#/[^"]*)"', answer.text))
    known = {f"#/components/schemas/{name}" for name in answer.json()["components"]["schemas"]}
    assert references
    assert {one or other for one, other in references} <= known
    if LONG_PASS:
        schemathesis.openapi.from_dict(answer.json()).validate()


def pin(case, stocked):
    """No generated address is ever sent: a field that holds one gets the mock's."""
    if isinstance(case.body, dict):
        for name in case.body.keys() & {"url", "webhook"}:
            case.body[name] = stocked.mock_url


@on_the_stricter
def test_no_answer_lies_outside_the_description(stocked):
    app, statuses, faults = stocked.api.app, defaultdict(set), {}
    schema = schemathesis.openapi.from_dict(app.openapi())
    routes = [route for route in routes_of(app) if getattr(route.context, "include_in_schema", False)]

    def send(route, case, of_the_stock):
        pin(case, stocked)
        case.path_parameters = (case.path_parameters or {}) | {"project": stocked.name}
        request = case.as_transport_kwargs(base_url="http://testserver")
        query, url = request["params"] or {}, request["url"]
        if of_the_stock:
            query, url = query | QUERY, route.url(stocked)
        answer = http.request(
            route.method,
            url,
            params=query,
            json=request.get("json"),
            content=request.get("data") or None,
            headers=stocked.tokens["admin"],
        )
        validate(route, case, answer)

    def validate(route, case, answer):
        statuses[route].add(answer.status_code)
        try:
            case.validate_response(answer, checks=CHECKS)
        except BaseException as failure:
            faults.setdefault((route, answer.status_code), f"{answer.url} {case.body!r:.500} {failure}")

    with TestClient(app, raise_server_exceptions=False, follow_redirects=False) as http:
        for route in routes:
            operation = schema[route.path][route.method]
            plain = operation.Case(path_parameters=dict.fromkeys(route.context.param_convertors, "any"))
            for headers in (stocked.tokens["admin"], {}):
                validate(route, plain, route.call(http, stocked, headers=headers))
            if not operation.body and not operation.query and len(operation.path_parameters) < 2:
                continue

            @settings(max_examples=LONG_PASS or 5, phases=[Phase.generate])
            @given(operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE))
            def fuzz(case):
                for of_the_stock in (False, True):
                    send(route, case, of_the_stock)  # noqa: B023

            fuzz()
    assert not faults, "\n\n".join(f"{where}: {what}" for where, what in faults.items())
    assert not [route for route in routes if route.method == "GET" and 200 not in statuses[route]]
    assert sum(min(statuses[route]) < 300 for route in routes if route.method != "GET") >= 8


@on_the_stricter
def test_odd_values_get_an_error_and_never_a_500(stocked):
    admin, faults = stocked.tokens["admin"], []
    with TestClient(stocked.api.app, raise_server_exceptions=False, follow_redirects=False) as http:
        for route in routes_of(stocked.api.app):
            if not route.dependencies:
                continue
            answers = []
            for odd in ODD:
                for parameter in get_flat_params(route.context.dependant):
                    name = parameter.alias
                    if f"{{{name}}}" not in route.path:
                        answers.append(route.call(http, stocked, params=QUERY | {name: odd}, headers=admin))
                    elif name != "project" or odd == "\0":
                        path = route.path.replace(f"{{{name}}}", quote(odd, safe=""))
                        odd_route = type(route)(route.method, path, None)
                        answers.append(odd_route.call(http, stocked, headers=admin))
            for answer in answers:
                is_page = answer.headers.get("Content-Type", "").startswith("text/html")
                wrong_kind = answer.is_error and is_page == route.path.startswith("/api")
                if answer.is_server_error or wrong_kind or (is_page and "<odd>" in answer.text):
                    faults.append(f"{answer.status_code} {route.method} {answer.url!s:.200}")
    assert not faults, "\n".join(faults)
