"""Finding what a head is compared with: its base or the nearest measured ancestor, and the history before."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import compress, islice

import numpy as np
from sqlalchemy import Connection

from holdpace.comparison.rows import History
from holdpace.comparison.series_history import Past
from holdpace.errors import HoldpaceError
from holdpace.schema import UploadedRun
from holdpace.statistics import MAX_HISTORY
from holdpace_service.history.window import read_window
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, resolve_commit
from holdpace_service.runs.store import parents_of, runs_of_commit
from holdpace_service.runs.timeline import just_after, position_of

# Further back, a change is too likely to be somebody else's.
_FURTHEST_ANCESTOR = 200


def baseline_runs(runs: Sequence[UploadedRun]) -> list[UploadedRun]:
    """Pick those of a commit's runs on one testbed that may serve as a baseline.

    A pull request's runs serve only if the commit has no others.
    """
    plain = [run for run in runs if not (run.paired or run.merge_commit)]
    return [run for run in plain if run.pull_request is None] or plain


class Baselines:
    """Searches one project's stored commits for baselines and their history."""

    def __init__(self, connection: Connection, project: Project) -> None:
        self._connection, self._project = connection, project

    def merge_base(self, head: Commit, hints: Sequence[str] = ()) -> Commit | None:
        """Find a head's nearest known ancestor on the default branch, for when it names no base."""
        return next((each for each in self._ancestors(head, hints) if self._position(each)), None)

    def nearest_measured(
        self, base: Commit, hints: Sequence[str], testbed: str
    ) -> tuple[Commit, list[UploadedRun]] | None:
        """Find the base's nearest ancestor that has runs on the testbed, with those runs.

        `hints` are ancestors that a sender named: the service knows only measured commits' parents.
        """
        for ancestor in self._ancestors(base, hints):
            found = runs_of_commit(self._connection, self._project, ancestor, testbed)
            if usable := baseline_runs(found):
                return ancestor, usable
        return None

    def history_before(self, base: Commit, testbed: str) -> History:
        """Read the history before a base. Off the default branch, it ends where the base left it."""
        end = self._position(base)
        if end is None and (fork := self.merge_base(base)) and (position := self._position(fork)):
            end = just_after(position)
        if end is None:
            return {}
        window = read_window(self._connection, self._project, testbed, MAX_HISTORY, before=end)
        platforms = [column.platform for column in window.columns]
        history = {
            each.key: Past(row, platforms) for each, row in zip(window.series, window.values, strict=True)
        }
        present = ~np.isnan(window.values)
        for at in np.flatnonzero(~present.all(axis=1)).tolist():
            own_platforms = list(compress(platforms, present[at].tolist()))
            history[window.series[at].key] = Past(window.values[at, present[at]], own_platforms)
        return history

    def _position(self, commit: Commit) -> bytes | None:
        return position_of(self._connection, self._project, commit)

    def _ancestors(self, start: Commit, hints: Sequence[str] = ()) -> Iterator[Commit]:
        return islice(self._walk(start, hints), _FURTHEST_ANCESTOR)

    def _walk(self, start: Commit, hints: Sequence[str]) -> Iterator[Commit]:
        """Yield a commit's known ancestors, nearest first."""
        seen = {start.id}
        waiting = deque(hints or parents_of(self._connection, self._project, start))
        while waiting:
            try:
                commit = resolve_commit(self._connection, self._project, waiting.popleft(), "parents")
            except HoldpaceError:  # An ambiguous parent is ignored.
                continue
            if commit.id not in seen:
                seen.add(commit.id)
                yield commit
                waiting += parents_of(self._connection, self._project, commit)
