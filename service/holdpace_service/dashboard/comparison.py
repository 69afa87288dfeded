"""The comparison page, its downloads, and the picker that chooses what to compare."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response

from holdpace.api.alerts import AcceptedRegression
from holdpace.comparison import Comparison
from holdpace.errors import HoldpaceError
from holdpace.reports.markdown import render_markdown
from holdpace.reports.spreadsheet import comparison_csv
from holdpace_service.auth.access import Viewable
from holdpace_service.comparisons.routes import Selected
from holdpace_service.comparisons.selection import Selection, compare_stored
from holdpace_service.dashboard.comparison_rows import Viewed, page_of_rows
from holdpace_service.dashboard.links import commit_links
from holdpace_service.dashboard.release_report import accepted_in, accepted_markdown
from holdpace_service.dashboard.responses import download, render
from holdpace_service.dashboard.urls import page_router
from holdpace_service.housekeeping.tags import COMMIT_ID, TAG_PREFIX, list_tags
from holdpace_service.projects.store import Project
from holdpace_service.runs.environments import comparable_testbeds, list_environments
from holdpace_service.runs.listing import recent_runs
from holdpace_service.storage.database import Database
from holdpace_service.web.state import Db

router = page_router()
_PickerTab = Literal["commits", "testbeds", "environments"]
_Format = Literal["json", "markdown", "csv"]
_OFFERED = 100


@router.get("/compare")
def comparison_page(
    request: Request,
    access: Viewable,
    selection: Selected,
    view: Viewed,
    database: Db,
    pick: _PickerTab | None = None,
    form: Annotated[_Format | None, Query(alias="format")] = None,
) -> Response:
    """Show or download a comparison. With nothing chosen, or a bad choice, show the picker."""
    if pick or selection == Selection():
        return _picker(request, database, access, pick or "commits")
    base_tag, head_tag = _tag(selection.base), _tag(selection.head)
    try:
        with database.reading() as connection:
            comparison = compare_stored(connection, access, selection)
            is_release = bool(base_tag and head_tag) and comparison.across == "commits"
            accepted = accepted_in(connection, access, comparison) if is_release else []
            if form:
                return _download(comparison, accepted, form)
            shown = page_of_rows(connection, access, comparison, view)
            commit_url = commit_links(connection, access)
    except HoldpaceError as error:
        return _picker(request, database, access, _picker_tab_of(selection), str(error))
    return render(
        request,
        "comparison.html",
        comparison=comparison,
        shown=shown,
        base_tag=base_tag,
        head_tag=head_tag,
        is_release=is_release,
        accepted=accepted,
        commit_url=commit_url,
    )


def _picker(
    request: Request, database: Database, project: Project, kind: _PickerTab, problem: str = ""
) -> Response:
    with database.reading() as connection:
        newest = {run["commit_id"]: run for run in recent_runs(connection, project, _OFFERED)}
        offered = {
            "commits": list(newest.values()),
            "tags": list_tags(connection, project, _OFFERED),
            "testbeds": comparable_testbeds(connection, project),
            "environments": list_environments(connection, project) if kind == "environments" else [],
        }
    return render(request, "picker.html", 422 if problem else 200, kind=kind, problem=problem, **offered)


def _picker_tab_of(selection: Selection) -> _PickerTab:
    if selection.base_environment or selection.head_environment:
        return "environments"
    return "testbeds" if selection.base_testbed or selection.head_testbed else "commits"


def _tag(reference: str | None) -> str | None:
    """The tag that a reference names, or None if it is a commit id."""
    return reference.removeprefix(TAG_PREFIX) if reference and not COMMIT_ID.fullmatch(reference) else None


def _download(comparison: Comparison, accepted: list[AcceptedRegression], form: _Format) -> Response:
    name = "-".join(
        commit[:10] for commit in ("comparison", comparison.base_commit, comparison.head_commit) if commit
    )
    if form == "markdown":
        return download(render_markdown(comparison) + accepted_markdown(accepted), "text/plain")
    if form == "csv":
        return download(comparison_csv(comparison), "text/csv", f"{name}.csv")
    return download(comparison.model_dump_json(), "application/json", f"{name}.json")
