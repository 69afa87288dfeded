"""The measured past of a base on one testbed: its own ancestors, and how their cases fared."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import dropwhile

import numpy as np
from sqlalchemy import Connection

from holdpace.comparison.commit_results import combine
from holdpace.comparison.environments import platform_key
from holdpace.comparison.failure_history import Attempt, Attempts
from holdpace.comparison.rows import History, SeriesKey
from holdpace.comparison.run_choice import by_platform
from holdpace.comparison.series_history import LONGEST_LAG, Past
from holdpace.patterns import printed_benchmark
from holdpace.schema import CaseKey, UploadedRun
from holdpace.statistics import MAX_HISTORY
from holdpace_service.comparisons.baselines import baseline_runs
from holdpace_service.history.ancestry import ancestors_in_history
from holdpace_service.history.cells import series_in
from holdpace_service.history.failures import statuses_by_run, statuses_of_printed
from holdpace_service.history.window import window_of_runs
from holdpace_service.projects.store import Project
from holdpace_service.runs.commits import Commit, stored_commits
from holdpace_service.runs.store import ancestors_named_by, commit_before_on_branch, runs_of_commit
from holdpace_service.runs.timeline import END, HistoryRun, just_after, position_of, read_timeline

# Runs off the default branch are not indexed, and must be read whole. So a large table gets fewer of them,
# though enough for its level and its noise.
_MOST_VALUES_READ, _FEWEST_COMMITS_READ = 30_000, 10
# A case's failures count as flakiness for this many commits, on either side of the base.
_COMMITS_OF_FAILURES = 50
_COMMITS_OF_SHARDS = 3


class Lineage:
    """What came before a base, on its own branch and then on the default branch, and what came after it."""

    def __init__(
        self,
        connection: Connection,
        project: Project,
        testbed: str,
        base: Commit,
        head: Commit,
        hints: Sequence[str],
    ) -> None:
        """`hints` are the base's ancestors as the head names them, for a base that names none."""
        self._connection, self._project, self._testbed, self._head = connection, project, testbed, head
        # Both are oldest first. The commits off the default branch are the later ones.
        self._off_branch: list[list[UploadedRun]] = []
        self._on_branch: list[HistoryRun] = []
        self.position = position_of(connection, project, base)
        """That of the base, or of the commit at which its branch left the default branch, if it is known."""
        if self.position:
            before, named = self.position, ancestors_named_by(connection, project, base) or hints
        elif position := self._walk_to_default_branch(base, hints):
            self.position, before, named = position, just_after(position), []
        else:
            return
        if (wanted := MAX_HISTORY - len(self._off_branch)) > 0:
            self._on_branch = ancestors_in_history(
                connection, project, testbed, wanted, before=before, named=named
            )

    def history(self) -> History:
        """Read each series' values before the base, with a point for each commit and platform."""
        # Shards and looks on different hosts make one point.
        runs = [run._replace(environment=run.platform.encode()) for run in self._on_branch]
        window = window_of_runs(self._connection, self._project, runs)
        platforms = [column.platform for column in window.columns]
        rows = dict(zip((each.key for each in window.series), window.values, strict=True))
        gated = {each.key: each.gated for each in window.series}
        if points := [group for runs in self._off_branch for group in by_platform(runs)]:
            later: dict[SeriesKey, list[float]] = defaultdict(lambda: [math.nan] * len(points))
            for at, group in enumerate(points):
                for case, looks in combine(group).cases.items():
                    for name, metric in looks.metrics.items():
                        key = SeriesKey(self._testbed, *case, name, metric.unit, metric.better)
                        later[key][at], gated[key] = metric.value, metric.gated
            gaps = np.full(len(platforms), np.nan)
            rows = {key: np.concatenate((rows.get(key, gaps), later[key])) for key in gated}
            platforms += [platform_key(group[0].environment) for group in points]
        return {key: Past(values, platforms, gated[key]) for key, values in rows.items()}

    def attempts(self, cases: Collection[CaseKey]) -> dict[CaseKey, Attempts]:
        """Read how these cases ended in each run before the base, and on the default branch since."""
        if not cases:
            return {}
        before = self._attempts(cases, _last_commits(self._on_branch))
        for run in (run for runs in self._off_branch for run in runs):
            for result in run.results:
                if result.status != "skipped" and result.key in cases:
                    before[result.key].append(
                        Attempt(run.commit, platform_key(run.environment), result.status)
                    )
        after = self._attempts(cases, _last_commits(self.later_runs))
        return {case: Attempts(before[case], after[case]) for case in cases}

    def printed_attempts(
        self,
        failed: Collection[tuple[CaseKey, str]],
        failed_on_base: Collection[tuple[CaseKey, str]],
        failed_last: Collection[tuple[CaseKey, str]],
    ) -> dict[CaseKey, dict[str, Attempts]]:
        """Read how these benchmarks of commands ended before the base, and on the default branch since."""
        names: dict[CaseKey, set[str]] = defaultdict(set)
        for case, name in failed:
            names[case].add(name)
        if not names:
            return {}
        stretches = _last_commits(self._on_branch), _last_commits(self.later_runs)
        series = series_in(self._connection, self._project, [run for runs in stretches for run in runs])
        found: dict[CaseKey, dict[str, Attempts]] = defaultdict(dict)
        for case, own in names.items():
            of_case = [each for each in series if each.case == case]
            statuses = [statuses_of_printed(self._connection, of_case, runs, own) for runs in stretches]
            for name in own:
                before, after = (
                    [Attempt(run.commit, run.platform, status) for run, status in each[name]]
                    for each in statuses
                )
                before += self._printed_off_branch(case, name)
                if (case, name) not in failed_on_base:
                    # Until a benchmark first works, it may not exist.
                    last = before[-1:] if (case, name) in failed_last else []
                    before = list(dropwhile(lambda each: each.status != "ok", before)) or last
                found[case][name] = Attempts(before, after)
        return found

    def next_results(self, cases: Collection[CaseKey], platforms: Collection[str]) -> list[list[UploadedRun]]:
        """Cut the default branch's later runs down to each case's first commit that works, and to its second.

        A commit on one of these platforms goes before any other.
        """
        by_commit: list[dict[str, set[CaseKey]]] = [defaultdict(set), defaultdict(set)]
        for case, attempts in self._attempts(cases, self.later_runs).items():
            working = (each for each in attempts if each.status == "ok")
            ranked = sorted(working, key=lambda each: each.platform not in platforms)
            for found, commit in zip(by_commit, dict.fromkeys(each.commit for each in ranked), strict=False):
                found[commit].add(case)
        return [self._results_at(each) for each in by_commit]

    def last_definitions(self, cases: Collection[CaseKey]) -> dict[CaseKey, str]:
        """Read the definition that each of these cases had when it last worked before the base."""
        results = (each for run in self.last_runs(cases) for each in run.results if each.metrics)
        return {each.key: each.definition for each in results if each.definition and each.key in cases}

    def last_runs(self, cases: Collection[CaseKey]) -> list[UploadedRun]:
        """Load each case's last working results on the default branch, then all runs off that branch."""
        if not cases:
            return []
        by_commit: dict[str, set[CaseKey]] = defaultdict(set)
        for case, attempts in self._attempts(cases, self._on_branch).items():
            if working := [each for each in attempts if each.status == "ok"]:
                by_commit[working[-1].commit].add(case)
        return [*self._results_at(by_commit), *(run for runs in self._off_branch for run in runs)]

    def _printed_off_branch(self, case: CaseKey, name: str) -> Iterator[Attempt]:
        for run in (run for runs in self._off_branch for run in runs):
            for result in (each for each in run.results if each.key == case):
                statuses = [each.status for each in result.failures or () if each.name == name]
                if statuses or any(printed_benchmark(each.name) == name for each in result.metrics):
                    yield Attempt(run.commit, platform_key(run.environment), next(iter(statuses), "ok"))

    def _results_at(self, by_commit: Mapping[str, Collection[CaseKey]]) -> list[UploadedRun]:
        """Load these commits' runs, each cut down to the cases that are given for it."""
        found = []
        for name, own in by_commit.items():
            commit = Commit(name, frozenset([name]))
            for run in baseline_runs(runs_of_commit(self._connection, self._project, commit, self._testbed)):
                results = [result for result in run.results if result.key in own]
                found.append(run.model_copy(update={"results": results}))
        return found

    @property
    def may_be_sharded(self) -> bool:
        """Whether one of the last commits before the base came in several runs."""
        sizes = [*Counter(run.commit for run in self._on_branch).values(), *map(len, self._off_branch)]
        return max(sizes[-_COMMITS_OF_SHARDS:], default=1) > 1

    @property
    def matrix(self) -> set[str]:
        """The platforms on which a few recent commits in a row were all measured, if they are several."""
        by_commit: dict[str, set[str]] = defaultdict(set)
        for run in self._on_branch:
            by_commit[run.commit].add(run.platform)
        every = [*by_commit.values()]
        every += [{platform_key(run.environment) for run in runs} for runs in self._off_branch]
        # The last few may be waiting for the same platform as the base.
        last = every[-_COMMITS_OF_SHARDS - LONGEST_LAG :]
        for start in reversed(range(len(last) - _COMMITS_OF_SHARDS + 1)):
            if len(shared := set.intersection(*last[start : start + _COMMITS_OF_SHARDS])) > 1:
                return shared
        return set()

    @cached_property
    def later_runs(self) -> list[HistoryRun]:
        """The default branch's newest runs since the base, oldest first. They end before the head."""
        if self.position is None:
            return []
        end = position_of(self._connection, self._project, self._head) or END
        runs = read_timeline(self._connection, self._project, self._testbed, MAX_HISTORY, end)
        return [run for run in runs if run.position > self.position]

    def _attempts(self, cases: Collection[CaseKey], runs: list[HistoryRun]) -> dict[CaseKey, list[Attempt]]:
        series = [each for each in series_in(self._connection, self._project, runs) if each.case in cases]
        attempts: dict[CaseKey, list[Attempt]] = defaultdict(list)
        for case, statuses in statuses_by_run(self._connection, series, runs).items():
            attempts[case] = [Attempt(run.commit, run.platform, status) for run, status in statuses]
        return attempts

    def _walk_to_default_branch(self, base: Commit, hints: Sequence[str]) -> bytes | None:
        """Gather the runs of the base's ancestors, up to the first in the history, and give its position."""
        values = 0
        for commit in self._first_parents(base, hints):
            if position := position_of(self._connection, self._project, commit):
                return position
            runs = baseline_runs(runs_of_commit(self._connection, self._project, commit, self._testbed))
            self._off_branch[:0] = [runs] if runs else []
            values += sum(len(result.metrics) for run in runs for result in run.results)
            if values > _MOST_VALUES_READ and len(self._off_branch) >= _FEWEST_COMMITS_READ:
                break
        return None

    def _first_parents(self, commit: Commit, hints: Sequence[str]) -> Iterator[Commit]:
        """Yield a commit's ancestors that have runs, nearest first. Where none is named, go by time."""
        connection, project, seen = self._connection, self._project, {commit.id}
        for _ in range(MAX_HISTORY):
            named, hints = ancestors_named_by(connection, project, commit) or hints, ()
            stored = stored_commits(connection, project, named)
            known = (stored[name][0] for name in named if len(stored[name]) == 1)
            found = next(known, None) or commit_before_on_branch(connection, project, commit, self._testbed)
            if found is None or found in seen:
                return
            seen.add(found)
            commit = Commit(found, frozenset([found]))
            yield commit


def _last_commits(runs: Sequence[HistoryRun]) -> list[HistoryRun]:
    commits = set(list(dict.fromkeys(run.commit for run in runs))[-_COMMITS_OF_FAILURES:])
    return [run for run in runs if run.commit in commits]
