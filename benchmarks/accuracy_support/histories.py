"""Benchmark histories, read from the files that their projects publish."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from holdpace import HoldpaceError, read_runs

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

NOISE_BANDS = ("under 1%", "1% to 3%", "over 3%")
# A table needs 20 points before it, 3 looks, and 10 points after those.
_FEWEST_POINTS = 33
_NEIGHBOURS = 4


@dataclass(frozen=True)
class Series:
    """The positive values of one metric, oldest first, and the number of the run that gave each."""

    runs: NDArray[np.int64]
    values: Floats
    higher_is_better: bool


@dataclass(frozen=True)
class History:
    """One project's series. Its runs are numbered from 0, in the order in which they were measured."""

    name: str
    series: list[Series]


class _Point(NamedTuple):
    series: str
    run: int
    value: float
    higher_is_better: bool


def histories_from_arguments(description: str | None) -> list[History]:
    """Read the files that the command line names. A file that cannot be read ends the script."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="HISTORY",
        help="github-action-benchmark's data.js, Nyrkiö's JSON, or any history that `holdpace upload` reads,"
        " such as CSV. With none, simulated data is scored",
    )
    try:
        return [read_history(file) for file in parser.parse_args().files]
    except (HoldpaceError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def read_history(file: Path) -> History:
    """Read one file's gated metrics, without values of zero or less and series too short to score."""
    points: dict[str, list[_Point]] = {}
    for point in _nyrkio_points(file) if _is_nyrkio(file) else _imported_points(file):
        if point.value > 0:
            points.setdefault(point.series, []).append(point)
    series = [
        Series(np.array([p.run for p in own]), np.array([p.value for p in own]), own[0].higher_is_better)
        for _, own in sorted(points.items())
        if len(own) >= _FEWEST_POINTS
    ]
    if not series:
        raise HoldpaceError(f"{file}: no series has {_FEWEST_POINTS} points, so name a longer history")
    return History(file.stem, series)


def _imported_points(file: Path) -> Iterator[_Point]:
    for number, run in enumerate(read_runs(file)):
        for result in run.results:
            for metric in result.metrics:
                if metric.gated:
                    name = f"{result.benchmark} {sorted(result.params.items())} {metric.name} {metric.unit}"
                    yield _Point(name, number, float(np.median(metric.samples)), metric.better == "higher")


def _is_nyrkio(file: Path) -> bool:
    text = file.read_bytes()
    return text.lstrip().startswith(b"[") and b'"attributes"' in text and b'"timestamp"' in text


def _nyrkio_points(file: Path) -> Iterator[_Point]:
    """Read a list of Nyrkiö's results. Where a metric gives no direction, only rates are better higher."""
    results = sorted(json.loads(file.read_bytes()), key=lambda result: result["timestamp"])
    for number, result in enumerate(results):
        for metric in result["metrics"]:
            direction = metric.get("direction")
            higher = direction == "higher_is_better" if direction else metric["unit"].endswith("/s")
            yield _Point(metric["name"], number, float(metric["value"]), higher)


def slowed(values: Floats, slowdown: float | Floats, higher_is_better: bool) -> Floats:
    """The values that the work would give if it took longer by this fraction."""
    return values / (1 + slowdown) if higher_is_better else values * (1 + slowdown)


def noise_band(values: Floats) -> str:
    """Which of `NOISE_BANDS` a series is in.

    Its noise is the 90th percentile of its points' distances from the median of their 8 neighbours, as the
    deviation of a normal law. That is not holdpace's own estimate, so changing a rule moves no series.
    """
    logs = np.log(values)
    windows = sliding_window_view(np.pad(logs, _NEIGHBOURS, mode="reflect"), 2 * _NEIGHBOURS + 1)
    neighbours = np.hstack([windows[:, :_NEIGHBOURS], windows[:, -_NEIGHBOURS:]])
    noise = np.percentile(abs(logs - np.median(neighbours, axis=1)), 90) / 1.645
    return NOISE_BANDS[int(np.digitize(noise, [0.01, 0.03]))]


def same_level(blocks: Iterable[Floats], deviations: float) -> Flags:
    """Whether blocks of points have one level, to within 0.5% or this many deviations of their scatter.

    Each block is [candidate, point], and the answer has one flag for each candidate.
    """
    logs = np.log(np.stack(list(blocks)))
    levels = np.median(logs, axis=2, keepdims=True)
    scatter = 1.4826 * np.median(abs(logs - levels), axis=(0, 2))
    return np.asarray(np.ptp(levels[..., 0], axis=0) <= np.maximum(0.005, deviations * scatter))
