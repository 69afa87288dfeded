"""Links from the pages to the forge."""

from collections.abc import Callable

from holdpace_service.bot.connections import commit_url
from holdpace_service.projects.store import Project
from holdpace_service.storage.database import Connection


def commit_links(connection: Connection, project: Project) -> Callable[[str], str | None]:
    """A function that gives a commit's URL on the forge, or None if no forge is connected."""
    return commit_url(connection, project) or (lambda commit: None)
