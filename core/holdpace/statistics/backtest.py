"""Replaying a project's own history, to see how often each rule would have erred."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdpace.statistics.changes import find_changes
from holdpace.statistics.history import MIN_HISTORY, MOST_LOOKS, HistoryRow, judge_history
from holdpace.statistics.judgement import (
    THRESHOLD,
    Better,
    check_better,
    check_count,
    threshold_outcome,
    with_gaps,
)
from holdpace.statistics.robust import MAX_HISTORY, Floats, Ints

SLOWDOWNS = (0.01, 0.02, 0.03, 0.05, 0.10, 0.20)
# These bound the time: the series and their newest commits that are read, the points that are searched
# for changes in all, and the tables and rows that are replayed.
_MOST_SERIES = 4000
_MOST_COMMITS = 1000
_MOST_POINTS = 200_000
_MOST_TABLES = 300
_MOST_ROWS = 10_000
# A change is located to within about this many points.
_NEAR_CHANGE = 2


@dataclass(frozen=True)
class BacktestSeries:
    values: Sequence[float | None]
    """By the position of the commit, oldest first, with None for gaps. All series start at one commit."""
    better: Better


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @property
    def share(self) -> float | None:
        return self.count / self.total if self.total else None


@dataclass(frozen=True)
class Score:
    false_tables: Share
    false_rows: Share
    """Flagged as regressed where nothing changed."""
    caught: dict[float, Share]
    """By the size of the injected slowdown."""


@dataclass(frozen=True)
class Backtest:
    learned: Score
    fixed: Score
    """The fixed threshold against the last point, with one look."""
    series: int
    tables: int
    rows: int
    """How many of each were replayed."""
    left_out: int
    """Rows of those commits that lie at a real change."""
    points_needed: int
    """What a series must have for one row to be replayed."""

    @property
    def too_short(self) -> bool:
        """Nothing could be replayed, and every share is None."""
        return not self.rows


@dataclass(frozen=True)
class _Track:
    commits: Ints
    values: Floats
    better: Better
    changes: list[int]


def backtest(series: Sequence[BacktestSeries], max_looks: int = 3) -> Backtest:
    """Judge past commits as if they were pull requests. Later commits stand in for further looks.

    The series are all of one testbed. Of a large history, an even spread of its series and recent
    commits is replayed.
    """
    check_count("max_looks", max_looks)
    looks = min(max_looks, MOST_LOOKS)
    tracks = _tracks(series, looks)
    learned, fixed, left_out = _Tally(), _Tally(), 0
    for commit in _commits(tracks, looks):
        places = list(_rows_at(tracks, commit, looks))
        rows = [row for row in places if row]
        left_out += len(places) - len(rows)
        if not rows:
            continue
        for size in (0.0, *SLOWDOWNS):
            # Rows are judged apart, so slowing all at once is the same as slowing each in turn.
            table = [_slowed(row, size) for row in rows]
            learned.add(size, rows, [j.outcome == "regressed" for j in judge_history(table, looks)])
            fixed.add(size, rows, [_fixed_rule_flags(row) for row in table])
    tables, replayed = learned.tables, learned.totals[0.0]
    return Backtest(
        learned.score(), fixed.score(), len(tracks), tables, replayed, left_out, MIN_HISTORY + looks
    )


def _tracks(series: Sequence[BacktestSeries], looks: int) -> list[_Track]:
    chosen = range(0, len(series), len(series) // (_MOST_SERIES + 1) + 1)
    kept = max(min(_MOST_COMMITS, _MOST_POINTS // max(len(chosen), 1)), MAX_HISTORY)
    tracks = []
    for index in chosen:
        one = series[index]
        check_better(one.better)
        values = with_gaps(f"series {index}", one.values)
        commits = np.flatnonzero(~np.isnan(values))[-kept:]
        if len(commits) >= MIN_HISTORY + looks:
            values = values[commits]
            changes = [change.index for change in find_changes(values.tolist())]
            tracks.append(_Track(commits, values, one.better, changes))
    return tracks


def _commits(tracks: list[_Track], looks: int) -> list[int]:
    if not tracks:
        return []
    usable = [track.commits[MIN_HISTORY : len(track.commits) - looks + 1] for track in tracks]
    commits, rows = np.unique(np.concatenate(usable), return_counts=True)
    count = max(1, min(len(commits), _MOST_TABLES, int(_MOST_ROWS / rows.mean())))
    chosen: list[int] = commits[np.linspace(len(commits) - 1, 0, count).round().astype(int)].tolist()
    return chosen


def _rows_at(tracks: list[_Track], commit: int, looks: int) -> Iterator[HistoryRow | None]:
    """None for a row whose looks lie at a real change."""
    for track in tracks:
        at = int(np.searchsorted(track.commits, commit))
        if not MIN_HISTORY <= at <= len(track.values) - looks or track.commits[at] != commit:
            continue
        if any(at - _NEAR_CHANGE <= change < at + looks + _NEAR_CHANGE for change in track.changes):
            yield None
        else:
            past, new = track.values[max(at - MAX_HISTORY, 0) : at], track.values[at : at + looks]
            yield HistoryRow(past.tolist(), new.tolist(), track.better)


def _slowed(row: HistoryRow, size: float) -> HistoryRow:
    """A slowdown of 10% takes 10% more time: a cost is multiplied by 1.1, and a rate divided by it."""
    factor = 1 + size if row.better == "lower" else 1 / (1 + size)
    return replace(
        row, new=[min(value * factor, sys.float_info.max) if value > 0 else value for value in row.new]
    )


def _fixed_rule_flags(row: HistoryRow) -> bool:
    base = row.past[-1]
    return base is not None and threshold_outcome(base, row.new[0], row.better, THRESHOLD) == "regressed"


class _Tally:
    def __init__(self) -> None:
        self.tables = self.false_tables = 0
        self.flags = dict.fromkeys((0.0, *SLOWDOWNS), 0)
        self.totals = dict.fromkeys((0.0, *SLOWDOWNS), 0)

    def add(self, size: float, rows: list[HistoryRow], flags: list[bool]) -> None:
        if size:
            # Zero and negative values cannot be slowed by a factor.
            flags = [flag for row, flag in zip(rows, flags, strict=True) if min(row.new) > 0]
        else:
            self.tables += 1
            self.false_tables += any(flags)
        self.flags[size] += sum(flags)
        self.totals[size] += len(flags)

    def score(self) -> Score:
        shares = {size: Share(self.flags[size], self.totals[size]) for size in self.flags}
        return Score(Share(self.false_tables, self.tables), shares.pop(0.0), shares)
