"""The commits of the default branch, in order, with their runs."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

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
    max_looks: int
    measured_at: datetime


@dataclass(frozen=True)
class Timeline:
    """Commits are spelled in full here. `runs` is by row id, which is the order of arrival."""

    runs: dict[int, HistoryRun]
    position: dict[str, int]

    def find(self, commit: str) -> int | None:
        """The position of a commit, given the longest spelling that any of its runs has."""
        spellings = (commit[:length] for length in range(len(commit), 0, -1))
        return next((self.position[each] for each in spellings if each in self.position), None)

    def runs_before(self, end: int, testbed: str, commits: int) -> list[int]:
        """The runs of the last `commits` commits before the position `end` that have any on this testbed."""
        own = {
            run_id: self.position[run.commit] for run_id, run in self.runs.items() if run.testbed == testbed
        }
        chosen = set(sorted({position for position in own.values() if position < end})[-commits:])
        return [run_id for run_id, position in own.items() if position in chosen]


def read_timeline(connection: Connection, project: Project) -> Timeline:
    columns = runs.c[
        "id", "name", "commit_id", "parents", "testbed", "environment_key", "max_looks", "measured_at"
    ]
    query = select(*columns).where(runs.c.project_id == project.id, runs.c.in_history)
    by_time = func.coalesce(runs.c.committed_at, runs.c.measured_at)
    rows = connection.execute(query.order_by(by_time, runs.c.id)).all()
    longest = longest_spellings(
        spelling for row in rows for spelling in (row.commit_id, *row.parents.split())
    )
    full_id = {spelling: full or spelling for spelling, full in longest.items()}
    parents: dict[str, set[str]] = defaultdict(set)
    found = {}
    for run_id, name, commit, named_parents, *rest in rows:
        parents[full_id[commit]].update(full_id[parent] for parent in named_parents.split())
        found[run_id] = HistoryRun(name, full_id[commit], *rest)
    order = oldest_first(list(parents), parents)
    return Timeline(found, {commit: index for index, commit in enumerate(order)})
