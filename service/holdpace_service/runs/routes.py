"""The route that returns a stored run. The upload route is in `ingest`."""

from fastapi import APIRouter, Response

from holdpace.schema import UploadedRun
from holdpace.text import one_line
from holdpace_service.auth.access import Readable
from holdpace_service.errors import NotFoundError
from holdpace_service.runs.store import find_run
from holdpace_service.web.state import Db

router = APIRouter(tags=["runs"])


@router.get("/runs/{id:path}", response_model=UploadedRun)
def get_run(access: Readable, id: str, database: Db) -> Response:
    """The run as it was uploaded, with times in seconds and sizes in bytes."""
    with database.reading() as connection:
        run = find_run(connection, access, id)
    if run is None:
        raise NotFoundError(f"there is no run with the id {one_line(id)!r}")
    return Response(run.to_json(), media_type="application/json")
