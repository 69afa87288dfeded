"""What holds for every route, put in place at once."""

from fastapi import FastAPI

from holdpace_service.auth.sliding_window import MinuteCounts
from holdpace_service.web.description import complete_description
from holdpace_service.web.headers import with_security_headers


def guard(app: FastAPI) -> None:
    """Needs the application's state."""
    app.state.counts = MinuteCounts(app.state.database)
    build, describe = app.build_middleware_stack, app.openapi
    # Around the whole stack: `add_middleware` would miss the answer to an unexpected error.
    app.build_middleware_stack = lambda: with_security_headers(build(), app.state.settings.public_url)  # type: ignore[method-assign]
    app.openapi = lambda: app.openapi_schema or complete_description(describe(), app.routes)  # type: ignore[method-assign]
