"""The API of import and export."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from holdpace.api.transfer import JSON_LINES, Imported, ImportTerms
from holdpace.text import decode
from holdpace_service.auth.access import CallersRole, Readable, Uploadable
from holdpace_service.transfer.exporter import csv_table, json_lines
from holdpace_service.transfer.importer import MAX_LINES, import_lines
from holdpace_service.transfer.kinds import RECORD_KINDS
from holdpace_service.web.bodies import Body
from holdpace_service.web.problems import problems
from holdpace_service.web.state import Db, InputLimits

router = APIRouter(tags=["import and export"])
_TEXT = {"schema": {"type": "string"}}


@router.get("/import")
def get_import_terms(access: Uploadable, role: CallersRole, limits: InputLimits) -> ImportTerms:
    """Get the limits of an import request, and the kinds of record that this token may import."""
    assert role
    return ImportTerms(
        default_branch=access.default_branch,
        max_body_bytes=limits.max_body_bytes,
        max_lines=MAX_LINES,
        records=[name for name, kind in RECORD_KINDS.items() if role.includes(kind.role)],
    )


@router.post(
    "/import",
    responses=problems(400, 409, 413, 415),
    openapi_extra={"requestBody": {"content": {JSON_LINES: _TEXT}}},
)
def import_batch(
    access: Uploadable, role: CallersRole, body: Body, limits: InputLimits, database: Db
) -> Imported:
    """Store runs, or the records of an export, one a line. Sending them again is safe."""
    assert role
    return Imported(stored=import_lines(database, access, role, decode(body), limits))


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {JSON_LINES: _TEXT, "text/csv": _TEXT}}},
)
def export_project(
    access: Readable, database: Db, form: Annotated[Literal["jsonl", "csv"], Query(alias="format")] = "jsonl"
) -> StreamingResponse:
    """Export the whole project as JSON Lines, or every sample as CSV. It holds no token or secret."""
    pieces, media_type = (csv_table, "text/csv") if form == "csv" else (json_lines, JSON_LINES)
    headers = {"Content-Disposition": f'attachment; filename="{access.name}.{form}"'}
    return StreamingResponse(pieces(database, access), media_type=media_type, headers=headers)
