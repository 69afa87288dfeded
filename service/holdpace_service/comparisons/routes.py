from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from holdpace.comparison import Comparison
from holdpace.reports.markdown import render_markdown
from holdpace.reports.spreadsheet import comparison_csv
from holdpace.schema import BoundedName, Name
from holdpace_service.auth.access import Readable
from holdpace_service.comparisons.references import resolve_reference
from holdpace_service.comparisons.selection import Selected, compare_stored
from holdpace_service.runs.environments import StoredEnvironment, list_environments
from holdpace_service.web.state import Db

router = APIRouter(tags=["comparisons"])
_TEXT = {"schema": {"type": "string"}}


class Environments(BaseModel):
    environments: list[StoredEnvironment]


@router.get(
    "/compare",
    response_model=Comparison,
    responses={200: {"content": {"text/markdown": _TEXT, "text/csv": _TEXT}}},
)
def get_comparison(
    access: Readable,
    selection: Selected,
    database: Db,
    form: Annotated[Literal["json", "markdown", "csv"], Query(alias="format")] = "json",
) -> Response:
    """Compare two commits, tags, single runs, testbeds or environments."""
    with database.reading() as connection:
        comparison = compare_stored(connection, access, selection)
    if form == "markdown":
        return Response(render_markdown(comparison), media_type="text/markdown")
    if form == "csv":
        return Response(comparison_csv(comparison), media_type="text/csv")
    return Response(comparison.model_dump_json(), media_type="application/json")


@router.get("/environments")
def get_environments(
    access: Readable,
    database: Db,
    commit: Annotated[BoundedName | None, Query(description="A commit or a tag.")] = None,
    testbed: Name | None = None,
) -> Environments:
    """The last 100 environments to be measured in, with the ids that `compare` takes."""
    with database.reading() as connection:
        found = resolve_reference(connection, access, commit, "commit")[0] if commit else None
        return Environments(environments=list_environments(connection, access, found, testbed))
