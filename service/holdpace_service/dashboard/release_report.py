"""What a release report adds to the comparison of two tags: the regressions accepted between them."""

from collections.abc import Sequence

from holdpace.api.alerts import AcceptedRegression
from holdpace.comparison import Comparison
from holdpace.reports.markdown import code_span, table_row
from holdpace.text import one_line
from holdpace_service.alerts.accepted import accepted_between
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import resolve_commit
from holdpace_service.storage.database import Connection


def accepted_in(connection: Connection, project: Project, comparison: Comparison) -> list[AcceptedRegression]:
    """The regressions that were accepted between a comparison's base and head."""
    if not (comparison.base_commit and comparison.head_commit):
        return []
    base = resolve_commit(connection, project, comparison.base_commit, "base")
    head = resolve_commit(connection, project, comparison.head_commit, "head")
    return accepted_between(connection, project, base, head)


def accepted_markdown(accepted: Sequence[AcceptedRegression]) -> str:
    """The accepted regressions as a Markdown table, to append to the comparison's Markdown."""
    rows = [
        table_row(
            code_span(one_line(text, 1000)) for text in (each.title, each.commit[:10], each.by, each.reason)
        )
        for each in accepted
    ]
    head = [
        "",
        "",
        "**Accepted regressions**",
        "",
        "| What | Commit | Accepted by | Reason |",
        "|:--|:--|:--|:--|",
    ]
    return "\n".join([*head, *rows, ""]) if rows else ""
