"""Tables in which nothing changed, cut from a history, and `judge_history` run on them as CI would run it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accuracy_support.histories import Floats, History, Series, same_level, slowed
from holdpace import HistoryRow, Judgement, judge_history

FULL_TABLE, LOOKS = 43, 3
_SHORTEST_PAST, _LONGEST_PAST = 20, 100
_LEVEL_POINTS = 10
# So that one long history does not outweigh all the others.
_MOST_RUNS = 300

CleanTable = Sequence[HistoryRow]


def clean_tables(history: History) -> Iterator[CleanTable]:
    """Cut each run into tables of 43 steady rows, or into one smaller table if it has fewer.

    A table comes from one run, so whatever disturbed that run disturbs all its rows. The next two runs stand
    in for the second and third look.
    """
    rows_of_run: dict[int, list[HistoryRow]] = defaultdict(list)
    for series in history.series:
        for at in _steady_positions(series):
            past, new = series.values[max(0, at - _LONGEST_PAST) : at], series.values[at : at + LOOKS]
            row = HistoryRow(past, new.tolist(), "higher" if series.higher_is_better else "lower")
            rows_of_run[int(series.runs[at])].append(row)
    rng = np.random.default_rng(0)
    for run in rng.permutation(sorted(rows_of_run))[:_MOST_RUNS]:
        rows = [rows_of_run[run][at] for at in rng.permutation(len(rows_of_run[run]))]
        for number in range(max(1, len(rows) // FULL_TABLE)):
            yield rows[number * FULL_TABLE : (number + 1) * FULL_TABLE]


def _steady_positions(series: Series) -> list[int]:
    """Where the 10 points before agree with the 10 after the looks. The looks themselves may be anything."""
    windows = sliding_window_view(series.values, _SHORTEST_PAST + LOOKS + _LEVEL_POINTS)
    before, after = windows[:, _SHORTEST_PAST - _LEVEL_POINTS : _SHORTEST_PAST], windows[:, -_LEVEL_POINTS:]
    return [int(start) + _SHORTEST_PAST for start in np.flatnonzero(same_level([before, after], 1))]


def with_slowdown(row: HistoryRow, slowdown: float, in_past: float | Floats = 0.0) -> HistoryRow:
    """The row with every look slower by `slowdown`, and each point of its past by `in_past`."""
    higher = row.better == "higher"
    return replace(
        row,
        past=slowed(np.asarray(row.past, float), in_past, higher),
        new=slowed(np.asarray(row.new), slowdown, higher).tolist(),
    )


def judge_in_looks(table: CleanTable, max_looks: int) -> tuple[list[Judgement], list[int]]:
    """Give each row one look, and more only while it asks. Returns the judgements and each row's looks."""
    looks = [1] * len(table)
    while True:
        shown = [replace(row, new=row.new[:count]) for row, count in zip(table, looks, strict=True)]
        judgements = judge_history(shown, max_looks=max_looks)
        asking = [at for at, each in enumerate(judgements) if each.remeasure and looks[at] < max_looks]
        if not asking:
            return judgements, looks
        for at in asking:
            looks[at] += 1
