"""What a head is held against: its base or the nearest measured ancestor, and the history before that."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from sqlalchemy import Connection

from holdpace.comparison.past import PastPoint
from holdpace.comparison.rows import History
from holdpace.errors import HoldpaceError
from holdpace.schema import UploadedRun
from holdpace.statistics import MAX_HISTORY
from holdpace_service.history.reading import read_series
from holdpace_service.history.timeline import Timeline, read_timeline
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, resolve_commit
from holdpace_service.runs.store import parents_of, runs_of_commit

# Further back, a change is too likely to be somebody else's.
_FURTHEST_ANCESTOR = 200


class Baselines:
    def __init__(self, connection: Connection, project: Project) -> None:
        self._connection, self._project = connection, project

    @cached_property
    def _timeline(self) -> Timeline:
        return read_timeline(self._connection, self._project)

    def merge_base(self, head: Commit, hints: Sequence[str] = ()) -> Commit | None:
        """For a head that names no base: its nearest known ancestor on the default branch."""
        return next(
            (each for each in self._ancestors(head, hints) if self._timeline.find(each.id) is not None), None
        )

    def nearest_measured(
        self, base: Commit, hints: Sequence[str], testbed: str
    ) -> tuple[Commit, list[UploadedRun]] | None:
        """`hints` are ancestors that a sender named: the service knows only measured commits' parents."""
        for ancestor in self._ancestors(base, hints):
            found = runs_of_commit(self._connection, self._project, ancestor, testbed)
            if unpaired := [run for run in found if not run.paired]:
                return ancestor, unpaired
        return None

    def history_before(self, base: Commit, testbed: str) -> History:
        """For a base off the default branch, the history up to where it left that branch."""
        end = self._timeline.find(base.id)
        if end is None and (fork := self.merge_base(base)):
            end = (self._timeline.find(fork.id) or 0) + 1
        run_ids = self._timeline.runs_before(end or 0, testbed, MAX_HISTORY)
        if not run_ids:
            return {}
        found = read_series(self._connection, self._project, self._timeline, testbed=testbed, run_ids=run_ids)
        return {
            each.key: [PastPoint(point.value, point.run.platform) for point in each.points] for each in found
        }

    def _ancestors(self, start: Commit, hints: Sequence[str] = ()) -> Iterator[Commit]:
        return islice(self._walk(start, hints), _FURTHEST_ANCESTOR)

    def _walk(self, start: Commit, hints: Sequence[str]) -> Iterator[Commit]:
        """Nearest first."""
        seen = {start.id}
        waiting = deque(hints or parents_of(self._connection, self._project, start))
        while waiting:
            try:
                commit = resolve_commit(self._connection, self._project, waiting.popleft(), "parents")
            except HoldpaceError:  # An ambiguous parent leads nowhere.
                continue
            if commit.id not in seen:
                seen.add(commit.id)
                yield commit
                waiting += parents_of(self._connection, self._project, commit)
