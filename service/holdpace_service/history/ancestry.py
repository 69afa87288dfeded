"""The part of the default branch's history that a commit descends from.

A force-push leaves its commits in the history. They are told apart by the ancestors that runs name.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from sqlalchemy import Connection

from holdpace.schema import same_commit
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import stored_commits
from holdpace_service.runs.timeline import (
    HistoryRun,
    ancestry_of_runs,
    just_after,
    positions_of,
    read_timeline,
)

_MOST_PAGES = 10
# Every spelling of a commit has this many digits.
_PREFIX = 6


def ancestors_in_history(
    connection: Connection,
    project: Project,
    testbed: str,
    commits: int,
    *,
    before: bytes,
    named: Sequence[str],
) -> list[HistoryRun]:
    """List a testbed's runs at the last `commits` ancestors of a commit, oldest first.

    They lie before a position, and the commit names these ancestors. Where a commit names no known one, the
    commit before it in the history is taken for its parent.
    """
    kept: list[list[HistoryRun]] = []
    # The positions of the ancestors that were named and not reached yet, and the newest that can come next.
    awaited: set[bytes] = set()
    ceiling = None
    for _ in range(_MOST_PAGES):
        runs = read_timeline(connection, project, testbed, commits, before)
        names = named_ancestors(connection, runs)
        positions = _Positions(connection, project, runs, [named, *names.values()])
        groups = [list(group) for _, group in groupby(runs, lambda run: run.position)]
        for group in reversed(groups):
            if named:
                found = {position for position in positions.of(named) if position < before}
                awaited = {position for position in awaited | found if position < before}
                ceiling, named = max(awaited) if found else None, ()
            if len(kept) < commits and (ceiling is None or group[0].position <= ceiling):
                kept.append(group)
                before, named, ceiling = group[0].position, names[group[0].commit], None
        if len(kept) == commits or len(groups) < commits:
            break
        before = min(before, just_after(ceiling)) if ceiling else before
    return [run for group in reversed(kept) for run in group]


def named_ancestors(connection: Connection, runs: Iterable[HistoryRun]) -> dict[str, list[str]]:
    """Map the commit of each of these runs to the ancestors that they name, the first parent first."""
    names: dict[str, list[str]] = defaultdict(list)
    for run in ancestry_of_runs(connection, [run.id for run in runs]):
        names[run.commit] += run.ancestors.split()
    return names


class _Positions:
    """The positions of some runs' commits, and of the nearest ancestor in each of some lists."""

    def __init__(
        self, connection: Connection, project: Project, runs: list[HistoryRun], lists: list[Sequence[str]]
    ) -> None:
        self._by_prefix: dict[str, dict[str, bytes]] = defaultdict(dict)
        for run in runs:
            self._by_prefix[run.commit[:_PREFIX]][run.commit] = run.position
        self._exact = {run.commit: run.position for run in runs}
        unknown = {names[0] for names in lists if names and not self.of(names[:1])}
        stored = [
            found[0] for found in stored_commits(connection, project, unknown).values() if len(found) == 1
        ]
        for commit, position in positions_of(connection, project, stored).items():
            self._by_prefix[commit[:_PREFIX]][commit] = position

    def of(self, names: Iterable[str]) -> list[bytes]:
        """The positions of those that are known. An ambiguous name is ignored."""
        positions = []
        for name in names:
            if name in self._exact:
                positions.append(self._exact[name])
                continue
            alike = self._by_prefix.get(name[:_PREFIX], {})
            found = [position for commit, position in alike.items() if same_commit(name, commit)]
            positions += found if len(found) == 1 else ()
        return positions
