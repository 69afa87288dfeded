from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from holdpace.comparison import Comparison
from holdpace.reports.markdown import render_markdown
from holdpace_service.auth.access import Readable
from holdpace_service.comparisons.selection import Selected, compare_stored
from holdpace_service.web.state import Db

router = APIRouter(tags=["comparisons"])


@router.get(
    "/compare",
    response_model=Comparison,
    responses={200: {"content": {"text/markdown": {"schema": {"type": "string"}}}}},
)
def get_comparison(
    access: Readable,
    selection: Selected,
    database: Db,
    form: Annotated[Literal["json", "markdown"], Query(alias="format")] = "json",
) -> Response:
    """Compare two commits, or two single runs."""
    with database.reading() as connection:
        comparison = compare_stored(connection, access, selection)
    if form == "markdown":
        return Response(render_markdown(comparison), media_type="text/markdown")
    return Response(comparison.model_dump_json(), media_type="application/json")
