"""Keeping the history in order as runs arrive: by ancestry, and otherwise by time.

The runs of a commit share a `place`, and places sort as bytes. A commit lies at its own moment, unless a
descendant has an earlier one: then it lies just before that. So an upload moves only those of its ancestors
that it contradicts, and an import of old history moves nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, func, select, update

from holdpace.schema import same_commit
from holdpace_service.history.ancestry import oldest_first
from holdpace_service.history.tables import awaited_commits as awaited
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import stored_commits
from holdpace_service.runs.tables import IN_PROJECT, runs
from holdpace_service.storage.bulk import Lookup
from holdpace_service.storage.database import insert_new

_EARLIEST, _TICK = datetime.min.replace(tzinfo=UTC), timedelta(microseconds=1)
_TOP = 2**32 - 1
_IN_HISTORY = IN_PROJECT & runs.c.in_history
_OLDER = runs.c.parents + " " + runs.c.ancestors
_RUNS = select(runs.c.id, runs.c.commit_id, runs.c.place, _OLDER).where(_IN_HISTORY)
_RUNS_OF = Lookup(_RUNS, runs.c.commit_id)
_WAITING_FOR = Lookup(
    select(awaited.c.start, runs.c.id, runs.c.commit_id, _OLDER)
    .join_from(awaited, runs)
    .where(awaited.c.project_id == bindparam("project")),
    awaited.c.start,
)
_FORGET = delete(awaited).where(*(column == bindparam(column.name) for column in awaited.c))
_MOVE = update(runs).where(runs.c.id == bindparam("run")).values(place=bindparam("to"))


def default_position(time: datetime, run_id: int) -> bytes:
    """Where a run lies if nothing else is known. Arrival settles equal times."""
    moment = ((time - _EARLIEST) // _TICK).to_bytes(8) + run_id.to_bytes(8)
    return moment + _TOP.to_bytes(4) + moment


@dataclass(slots=True)
class _Commit:
    """Its place is the earliest moment of itself and its descendants, its height below that, and its own."""

    anchor: bytes
    height: int
    moment: bytes
    places: dict[int, bytes] = field(default_factory=dict)  # as stored, by run
    older: dict[str, int] = field(default_factory=dict)  # ancestors as spelled, each with a run that names it


def place_commits(
    connection: Connection, project: Project, commits: Collection[str], named: Collection[str]
) -> None:
    """For commits whose new runs are stored, each at its own place. `named` are those runs' ancestors."""
    by_start: dict[int, list[str]] = defaultdict(list)
    for commit in commits:
        by_start[_start(commit)].append(commit)
    children, found = set(), []
    for start, run_id, child, older in _WAITING_FOR.rows(connection, by_start, project=project.id):
        if any(same_commit(each, commit) for each in older.split() for commit in by_start[start]):
            children.add(child)
            found.append({"project_id": project.id, "start": start, "run_id": run_id})
    if found:
        connection.execute(_FORGET, found)
    graph = _Graph(connection, project)
    graph.read([*commits, *children, *named])
    graph.settle({*commits, *children})


def reorder_all_commits(connection: Connection, project: Project) -> None:
    """For when a run has left the history, and its word on time and ancestry with it."""
    connection.execute(delete(awaited).where(awaited.c.project_id == project.id))
    graph = _Graph(connection, project)
    query = _RUNS.add_columns(func.coalesce(runs.c.committed_at, runs.c.measured_at))
    query = query.where(runs.c.project_id == project.id)
    for run_id, commit, place, older, time in connection.execute(query, {"project": project.id}).all():
        graph.add(run_id, commit, place, older, default_position(time, run_id))
    graph.settle(set(graph.commits))


class _Graph:
    """The commits that have been read so far."""

    def __init__(self, connection: Connection, project: Project) -> None:
        self._connection, self._project = connection, project
        self.commits: dict[str, _Commit] = {}
        self._asked: set[str] = set()
        self._parents: dict[str, set[str]] = {}
        self._awaited: set[tuple[int, int]] = set()

    def add(self, run_id: int, name: str, stored: bytes, older: str, place: bytes) -> None:
        anchor, height, moment = place[:16], int.from_bytes(place[16:20]), place[20:]
        if commit := self.commits.get(name):
            commit.anchor, commit.height = min((commit.anchor, commit.height), (anchor, height))
            commit.moment = min(commit.moment, moment)
        else:
            commit = self.commits[name] = _Commit(anchor, height, moment)
        commit.places[run_id] = stored
        for spelling in older.split():
            commit.older.setdefault(spelling, run_id)

    def settle(self, changed: set[str]) -> None:
        self._read_parents(changed)
        reached: set[str] = set()
        # Earliest first, so that no commit is pulled twice.
        for name in sorted(changed, key=lambda name: self.commits[name].anchor):
            if name not in reached and self._parents[name]:
                self._pull_ancestors(name, reached)
        moves = []
        for commit in self.commits.values():
            place = commit.anchor + commit.height.to_bytes(4) + commit.moment
            moves += [{"run": run_id, "to": place} for run_id, old in commit.places.items() if old != place]
        if moves:
            self._connection.execute(_MOVE, moves)
        if rows := [
            {"project_id": self._project.id, "start": at, "run_id": run} for at, run in self._awaited
        ]:
            self._connection.execute(insert_new(self._connection, awaited), rows)

    def _pull_ancestors(self, name: str, reached: set[str]) -> None:
        """Those that are not earlier than this commit take its anchor, each lower than its children."""
        anchor, group, level = self.commits[name].anchor, {name}, {name}
        while level:
            self._read_parents(level)
            parents = {parent for child in level for parent in self._parents[child]}
            level = {parent for parent in parents - group if self.commits[parent].anchor >= anchor}
            group |= level
        reached |= group
        if len(group) == 1:
            return
        for commit in (self.commits[each] for each in group):
            if commit.anchor != anchor:
                commit.anchor, commit.height = anchor, _TOP
        for child in reversed(
            oldest_first(sorted(group, key=lambda each: self.commits[each].moment), self._parents)
        ):
            group.remove(child)
            for commit in (self.commits[parent] for parent in self._parents[child] & group):
                commit.height = min(commit.height, self.commits[child].height - 1)

    def read(self, names: Iterable[str]) -> None:
        unread = {name for name in names if name not in self.commits and name not in self._asked}
        self._asked |= unread
        for run_id, name, place, older in _RUNS_OF.rows(self._connection, unread, project=self._project.id):
            self.add(run_id, name, place, older, place)

    def _read_parents(self, names: Iterable[str]) -> None:
        children = {name: self.commits[name] for name in names if name not in self._parents}
        spellings = {spelling for child in children.values() for spelling in child.older}
        self.read(spellings)
        unread = [spelling for spelling in spellings if spelling not in self.commits]
        stored = stored_commits(self._connection, self._project, unread)
        # An ambiguous ancestor leads nowhere.
        meant = {spelling: found[0] for spelling, found in stored.items() if len(found) == 1}
        self.read(meant.values())
        for name, child in children.items():
            self._parents[name] = set()
            for spelling, run_id in child.older.items():
                if (parent := meant.get(spelling, spelling)) not in self.commits:
                    self._awaited.add((_start(spelling), run_id))
                elif parent != name:
                    self._parents[name].add(parent)


def _start(commit: str) -> int:
    return int(commit[:6], 16)
