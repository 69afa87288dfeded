"""The runs of a testbed's history, in order."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit
from holdpace_service.runs.tables import IN_PROJECT, runs, testbed_key
from holdpace_service.storage.bulk import Lookup

END = b"\xff"  # after every place


class HistoryRun(NamedTuple):
    name: str
    """The id that its sender chose."""
    commit: str
    position: bytes
    """Sorts a project's commits, oldest first. It may change when more runs arrive, so do not store it."""
    environment: bytes
    platform: str
    max_looks: int
    committed_at: datetime | None
    measured_at: datetime
    id: int

    @property
    def time(self) -> datetime:
        return self.committed_at or self.measured_at


_BEFORE = (runs.c.testbed_key == bindparam("testbed")) & (runs.c.place < bindparam("before"))
_NEWEST = (
    select(runs.c.place).where(_BEFORE).distinct().order_by(runs.c.place.desc()).limit(bindparam("commits"))
)
_ALL = select(
    *runs.c["name", "commit_id", "place", "environment_key", "platform_key", "max_looks"],
    *runs.c["committed_at", "measured_at", "id"],
).where(_BEFORE)
# PostgreSQL has no min() of bytes.
_places = _NEWEST.subquery()
_LAST = _ALL.where(runs.c.place >= select(_places).order_by(_places.c.place).limit(1).scalar_subquery())
_PLACES = Lookup(
    select(runs.c.place).where(IN_PROJECT, runs.c.in_history),
    runs.c.commit_id,
)


def read_timeline(
    connection: Connection, project: Project, testbed: str, commits: int | None, before: bytes = END
) -> list[HistoryRun]:
    """The runs of the last `commits` commits before a place, or of all. Within a commit, as they arrived."""
    given = {"testbed": testbed_key(project.id, testbed), "before": before, "commits": commits}
    found = map(HistoryRun._make, connection.execute(_ALL if commits is None else _LAST, given).all())
    return sorted(found, key=lambda run: (run.position, run.id))


def position_of(connection: Connection, project: Project, commit: Commit) -> bytes | None:
    """None if the commit has no run in the history, on any testbed."""
    return next((place for (place,) in _PLACES.rows(connection, commit.spellings, project=project.id)), None)


def just_after(place: bytes) -> bytes:
    """The `before` that takes this place in."""
    return place + b"\0"
