"""What the routes of all pages share."""

from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from holdpace_service.web.addresses import Addresses


class _PageRoute(APIRoute):
    """A form sends its blank fields too. They mean the same as absent ones."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def without_blanks(request: Request) -> Response:
            given = [(name, value) for name, value in request.query_params.multi_items() if value.strip()]
            request.scope["query_string"] = urlencode(given).encode()
            return await handle(Request(request.scope, request.receive))

        return without_blanks


def page_router(prefix: str = "/projects/{project}") -> APIRouter:
    return APIRouter(prefix=prefix, include_in_schema=False, route_class=_PageRoute)


def root_of(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def public_url(request: Request) -> str:
    return str(request.app.state.settings.public_url or request.base_url).rstrip("/")


def addresses_of(request: Request) -> Addresses:
    return Addresses(root_of(request), request.path_params["project"])


def with_query(request: Request, **changes: object) -> str:
    """This page's address with another query. None takes a name out, and any change starts at page 1."""
    query = {**request.query_params, "page": None, **changes}
    return "?" + urlencode({name: value for name, value in query.items() if value is not None})
