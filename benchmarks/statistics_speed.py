"""Time the statistics, each beside a plain numpy baseline that is timed in the same run.

OPENBLAS_NUM_THREADS=1 python benchmarks/statistics_speed.py
"""

import time
import timeit
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from holdpace.statistics import (
    HistoryRow,
    PairedRow,
    find_changes,
    judge_history,
    judge_history_mean,
    judge_pairs,
)

_REPEATS = 7
_RANDOM = np.random.default_rng(0)


class TimedTask(NamedTuple):
    """One call of ours, and the numpy baseline that is timed beside it."""

    name: str
    target: str
    ours: Callable[[], object]
    baseline: Callable[[], object]


def history(rows: int, target: str) -> TimedTask:
    """Judge rows and their mean by history. The baseline is a z-score against the mean, row by row."""
    values = _RANDOM.lognormal(0, 0.02, (rows, 101)).tolist()
    table = [HistoryRow(row[:-1], row[-1:], "lower") for row in values]
    return TimedTask(
        f"history, {rows:,} rows of 100 points",
        target,
        lambda: (judge_history(table), judge_history_mean(table)),
        lambda: [(row[-1] - np.mean(row[:-1])) / np.std(row[:-1]) for row in values],
    )


def pairs(rows: int, target: str) -> TimedTask:
    """Judge rows that are so noisy that they use every pair. The baseline is one t statistic a row."""
    values = _RANDOM.lognormal(0, 0.1, (rows, 2, 12, 12)).tolist()
    table = [PairedRow(base, head, "lower") for base, head in values]

    def t_statistic(base: list[list[float]], head: list[list[float]]) -> float:
        samples = np.median(np.log(head) - np.log(base), axis=1)
        return float(samples.mean() / samples.std())

    return TimedTask(
        f"pairs, {rows:,} rows of 12 pairs of 12 blocks",
        target,
        lambda: judge_pairs(table),
        lambda: [t_statistic(base, head) for base, head in values],
    )


def changes(points: int, target: str) -> TimedTask:
    """Search a series that steps by 5% every 100 points. The baseline is one running median."""
    values = (_RANDOM.lognormal(0, 0.01, points) * 1.05 ** (np.arange(points) // 100 % 2)).tolist()
    return TimedTask(
        f"changes, {points:,} points",
        target,
        lambda: find_changes(values),
        lambda: np.median(sliding_window_view(np.log(values), 65), axis=1),
    )


def tasks() -> Iterator[TimedTask]:
    yield history(43, "5 ms")
    yield history(3500, "400 ms")
    yield pairs(43, "")
    yield pairs(3500, "400 ms")
    yield changes(2000, "100 ms")
    yield changes(20_000, "10 x that")


def best_ms(call: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=_REPEATS))


def main() -> None:
    print(f"{'':46}{'holdpace':>12}{'baseline':>12}{'ratio':>8}{'target':>12}")
    for task in tasks():
        ours, baseline = best_ms(task.ours), best_ms(task.baseline)
        print(f"{task.name:46}{ours:9.1f} ms{baseline:9.1f} ms{ours / baseline:8.1f}{task.target:>12}")


if __name__ == "__main__":
    main()
