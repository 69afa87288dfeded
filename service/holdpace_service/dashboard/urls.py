"""The pages' routers, and the URLs that pages link to."""

from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from holdpace_service.web.addresses import Addresses


class _PageRoute(APIRoute):
    """A route that ignores blank query parameters, which a form sends for its empty fields."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def without_blanks(request: Request) -> Response:
            given = [(name, value) for name, value in request.query_params.multi_items() if value.strip()]
            request.scope["query_string"] = urlencode(given).encode()
            return await handle(Request(request.scope, request.receive))

        return without_blanks


def page_router(prefix: str = "/projects/{project}") -> APIRouter:
    """A router for pages, under a project's path unless `prefix` says otherwise."""
    return APIRouter(prefix=prefix, include_in_schema=False, route_class=_PageRoute)


def root_of(request: Request) -> str:
    """The path prefix that the service is published under, or ""."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def public_url(request: Request) -> str:
    return str(request.app.state.settings.public_url or request.base_url).rstrip("/")


def addresses_of(request: Request) -> Addresses:
    """The URL builder for the request's project."""
    return Addresses(root_of(request), request.path_params["project"])


def with_query(request: Request, **changes: object) -> str:
    """This page's URL with changes to its query. None removes a parameter, and paging restarts."""
    query = {**request.query_params, "page": None, **changes}
    return "?" + urlencode({name: value for name, value in query.items() if value is not None})
