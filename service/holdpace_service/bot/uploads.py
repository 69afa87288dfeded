"""Following pull requests through the runs that a project's own CI uploads."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from holdpace.api.pulls import Push
from holdpace.schema import same_commit
from holdpace_service.bot.pushes import add_push, judge_soon, retire
from holdpace_service.bot.store import heads_of, note_pull_request
from holdpace_service.projects.store import Project
from holdpace_service.runs.listing import UploadedHead, uploaded_heads

_SAME_BATCH = timedelta(minutes=1)


def follow_uploads(connection: Connection, project: Project, number: int) -> None:
    """Add a push for each commit that has uploaded runs, in a project without a forge.

    The head is the commit that was made last, however late another commit's runs arrive.
    """
    uploaded = uploaded_heads(connection, project, number)
    if not uploaded:
        return
    note_pull_request(connection, project, number, updated_at=max(head.last_run_at for head in uploaded))
    for head in uploaded:
        known = heads_of(connection, project, number)
        if _push_of(head, known):
            continue
        is_newest = head is uploaded[-1]
        for other in known:
            if is_newest and other.is_current:
                retire(connection, project, other, "a newer push replaced it")
        fields = {
            "number": number,
            "head": head.commit,
            "branch": head.branch,
            "target_branch": project.default_branch,
        }
        now = datetime.now(UTC)
        seen_at = (
            now if is_newest else min(head.made_at, *(push.seen_at for push in known), now) - _SAME_BATCH
        )
        add_push(connection, project, **fields, is_current=is_newest, seen_at=seen_at)
    judge_uploaded(connection, project, number)


def judge_uploaded(connection: Connection, project: Project, number: int) -> None:
    """Judge the newest push again, and those that the latest runs were for."""
    uploaded, known = uploaded_heads(connection, project, number), heads_of(connection, project, number)
    latest = max((head.last_run_at for head in uploaded), default=datetime.now(UTC))
    touched = (_push_of(head, known) for head in uploaded if latest - head.last_run_at < _SAME_BATCH)
    for push in filter(None, (*known[:1], *touched)):
        judge_soon(connection, project, push)


def _push_of(head: UploadedHead, pushes: list[Push]) -> Push | None:
    return next((push for push in pushes if same_commit(push.head, head.commit)), None)
