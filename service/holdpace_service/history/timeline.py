"""The commits of the default branch, in order, with their runs."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from holdpace.schema import same_commit
from holdpace_service.history.ancestry import oldest_first
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import longest_spellings
from holdpace_service.runs.tables import runs


@dataclass(frozen=True)
class HistoryRun:
    name: str
    commit: str
    testbed: str
    environment: bytes
    platform: str
    max_looks: int
    measured_at: datetime


@dataclass(frozen=True)
class Timeline:
    """Commits are spelled in full here. `runs` is by row id, which is the order of arrival."""

    runs: dict[int, HistoryRun]
    position: dict[str, int]

    def find(self, commit: str) -> int | None:
        """The position of a commit, in any spelling that names no other."""
        return next((at for known, at in self.position.items() if same_commit(known, commit)), None)

    def runs_before(self, end: int, testbed: str, commits: int) -> list[int]:
        """The runs of the last `commits` commits before the position `end` that have any on this testbed."""
        own = {
            run_id: self.position[run.commit] for run_id, run in self.runs.items() if run.testbed == testbed
        }
        chosen = set(sorted({position for position in own.values() if position < end})[-commits:])
        return [run_id for run_id, position in own.items() if position in chosen]


def read_timeline(connection: Connection, project: Project) -> Timeline:
    identity = runs.c["id", "name", "commit_id"]
    details = runs.c["testbed", "environment_key", "platform_key", "max_looks", "measured_at"]
    query = select(*identity, runs.c.parents + " " + runs.c.ancestors, *details)
    query = query.where(runs.c.project_id == project.id, runs.c.in_history)
    by_time = func.coalesce(runs.c.committed_at, runs.c.measured_at)
    rows = connection.execute(query.order_by(by_time, runs.c.id)).all()
    longest = longest_spellings(
        spelling for _, _, commit, older, *_ in rows for spelling in (commit, *older.split())
    )
    full_id = {spelling: full or spelling for spelling, full in longest.items()}
    parents: dict[str, set[str]] = defaultdict(set)
    found = {}
    for run_id, name, commit, older, *rest in rows:
        parents[full_id[commit]].update({full_id[each] for each in older.split()} - {full_id[commit]})
        found[run_id] = HistoryRun(name, full_id[commit], *rest)
    order = oldest_first(list(parents), parents)
    return Timeline(found, {commit: index for index, commit in enumerate(order)})
