"""The routes that upload and download a run's trace."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from holdpace.schema import Name
from holdpace.text import one_line
from holdpace_service.auth.access import Readable, Uploadable
from holdpace_service.errors import NotFoundError
from holdpace_service.traces.store import store_trace, trace_of
from holdpace_service.web.bodies import Body
from holdpace_service.web.problems import problems
from holdpace_service.web.state import Db, InputLimits

router = APIRouter(tags=["traces"])
# In the query, because a run's id may hold slashes and dots.
RunName = Annotated[Name, Query(description="The run's id.")]
_EVENTS = {"type": "array", "items": {}}
_SCHEMA = {
    "anyOf": [
        _EVENTS,
        {"type": "object", "required": ["traceEvents"], "properties": {"traceEvents": _EVENTS}},
    ]
}
_CONTENT = {"application/json": {"schema": _SCHEMA}}


class TraceReceipt(BaseModel):
    run: str


@router.put(
    "/trace",
    status_code=201,
    response_description="The trace is stored.",
    responses={200: {"model": TraceReceipt, "description": "It was stored before."}}
    | problems(400, 409, 413, 415),
    openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
)
def upload_trace(
    access: Uploadable, run: RunName, body: Body, limits: InputLimits, database: Db, response: Response
) -> TraceReceipt:
    """Store the trace of a stored run, in the Trace Event format. Sending it again is safe."""
    if not store_trace(database, access, run, body, limits):
        response.status_code = 200
    return TraceReceipt(run=run)


@router.get("/trace", response_class=Response, responses={200: {"content": _CONTENT}})
def get_trace(access: Readable, run: RunName, database: Db) -> Response:
    """A run's trace, as a file for Perfetto."""
    with database.reading() as connection:
        trace = trace_of(connection, access, run)
    if trace is None:
        raise NotFoundError(f"there is no trace of a run with the id {one_line(run)!r}")
    file = re.sub("[^A-Za-z0-9_-]+", "-", run)[:100]
    headers = {
        "Content-Disposition": f'attachment; filename="trace-{file}.json"',
        "X-Content-Type-Options": "nosniff",
    }
    return Response(trace, media_type="application/json", headers=headers)
