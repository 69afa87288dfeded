"""How many alerts the service raises on a history, and how soon it finds planted steps.

Each run is stored as a commit of its own in a temporary SQLite database, and the service's background work
follows it. No agent is online. With no history files, simulated noise is replayed.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import structlog

from accuracy_support.clean_tables import FULL_TABLE
from accuracy_support.histories import (
    NOISE_BANDS,
    History,
    Series,
    histories_from_arguments,
    noise_band,
    slowed,
)
from accuracy_support.noise import heavy_tailed, noisy_times, normal
from accuracy_support.output import percent, print_table
from holdpace import find_changes
from holdpace.api.alerts import AlertDetail
from holdpace.schema import UploadedRun
from holdpace_service.alerts.store import list_alerts, require_alert
from holdpace_service.background import create_worker
from holdpace_service.ingest.store import store_runs
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import NewProject, create_project
from holdpace_service.settings import ServiceSettings
from holdpace_service.storage.database import Database
from holdpace_service.storage.migrate import migrate

MOST_RUNS = 400
STEPS = (0.05, 0.10)
# A planted step has this many points on each side, and no real change within `CLEARANCE` points.
SIDE, CLEARANCE = 20, 8
MOST_POSITIONS, RUNS_BEFORE_A_STEP = 3, 100


class Replay:
    """A project into which series are uploaded run by run. A benchmark is named by its series' index."""

    def __init__(self, database: Database, series: Sequence[Series]) -> None:
        self._database, self._series = database, series
        self._start = datetime.now(UTC) - timedelta(days=1)
        self._worker = create_worker(Context(database, ServiceSettings()))
        with database.writing() as connection:
            self._project = create_project(connection, NewProject(name="replay"))

    def upload(self, runs: Iterable[int]) -> None:
        """Store these runs, and do the background work that they cause."""
        store_runs(self._database, self._project, [self._document(run) for run in runs])
        while self._worker.do_next(datetime.now(UTC) + timedelta(minutes=1)):
            pass

    def alerts(self) -> list[AlertDetail]:
        """Every alert so far, open or closed."""
        with self._database.reading() as connection:
            listed = list_alerts(connection, self._project, states=(), limit=None).alerts
            return [require_alert(connection, self._project, alert.number) for alert in listed]

    def _document(self, run: int) -> UploadedRun:
        results = []
        for index, series in enumerate(self._series):
            if samples := series.values[series.runs == run].tolist():
                better = "higher" if series.higher_is_better else "lower"
                metric = {"name": "value", "unit": "", "better": better, "samples": samples}
                results.append({"benchmark": str(index), "metrics": [metric]})
        return UploadedRun.model_validate(
            {
                "id": f"run-{run}",
                "commit": commit_of(run),
                "committed_at": (self._start + timedelta(seconds=run)).isoformat(),
                "branch": "main",
                "testbed": "gpu",
                "results": results,
            }
        )


def commit_of(run: int) -> str:
    """A commit id that sorts as its run does."""
    return f"{run:06x}".ljust(40, "a")


@contextmanager
def replay_of(series: Sequence[Series]) -> Iterator[Replay]:
    with tempfile.TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/db")) as database:
        migrate(database)
        yield Replay(database, series)


def runs_of(series: Sequence[Series]) -> list[int]:
    """The numbers of the last runs that measured any of these series."""
    return sorted({int(run) for each in series for run in each.runs})[-MOST_RUNS:]


def alert_rate(history: History) -> list[object]:
    """Replay a history as it is, and count its alerts."""
    runs = runs_of(history.series)
    with replay_of(history.series) as replay:
        for run in runs:
            replay.upload([run])
        alerts = len(replay.alerts())
    return [history.name, len(history.series), len(runs), alerts, f"{100 * alerts / len(runs):.1f}"]


def planting_sites(history: History) -> Iterator[tuple[int, list[Series]]]:
    """Up to three evenly spaced runs, each with the series that are steady around it."""
    runs = runs_of(history.series)
    count = min(MOST_POSITIONS, len(runs) // (2 * SIDE))
    changes = [[change.index for change in find_changes(each.values.tolist())] for each in history.series]
    for number in range(1, count + 1):
        run, steady = runs[number * len(runs) // (count + 1)], []
        for series, real in zip(history.series, changes, strict=True):
            at = int(np.searchsorted(series.runs, run))
            if SIDE <= at <= len(series.runs) - SIDE and all(abs(at - each) >= CLEARANCE for each in real):
                steady.append(series)
        if steady:
            yield run, steady


def delays(steady: Sequence[Series], first_slow: int, step: float) -> dict[int, int]:
    """Plant a step in every series. For each one that an alert places rightly, the runs that this took."""
    planted = [
        replace(
            each,
            values=slowed(each.values, np.where(each.runs >= first_slow, step, 0.0), each.higher_is_better),
        )
        for each in steady
    ]
    runs = np.array(runs_of(planted))
    found: dict[int, int] = {}
    with replay_of(planted) as replay:
        replay.upload(runs[runs < first_slow][-RUNS_BEFORE_A_STEP:].tolist())
        for delay, run in enumerate(runs[runs >= first_slow][:SIDE].tolist(), 1):
            replay.upload([run])
            for row in (row for alert in replay.alerts() for row in alert.rows):
                if row.kind == "step" and row.surely_good < commit_of(first_slow) <= row.surely_bad:
                    found.setdefault(int(row.benchmark), delay)
    return found


def planted_scores(histories: Sequence[History]) -> Iterator[list[object]]:
    """For each band of noise, the share of planted steps that are found, and their median delay."""
    trials: dict[tuple[str, float], list[int | None]] = defaultdict(list)
    for first_slow, steady in (site for history in histories for site in planting_sites(history)):
        bands = [noise_band(each.values[each.runs < first_slow][-RUNS_BEFORE_A_STEP:]) for each in steady]
        for step in STEPS:
            found = delays(steady, first_slow, step)
            for index, band in enumerate(bands):
                trials[band, step].append(found.get(index))
    for band in NOISE_BANDS:
        row: list[object] = [band, len(trials[band, STEPS[0]])]
        for step in STEPS:
            taken = [delay for delay in trials[band, step] if delay is not None]
            row.append(percent([delay is not None for delay in trials[band, step]]))
            row.append(f"{np.median(taken):g}" if taken else "")
        yield row


def simulated_histories(runs: int = 150) -> Iterator[History]:
    for name, noise in (("normal noise", normal), ("heavy-tailed noise", heavy_tailed)):
        times = noisy_times(noise, np.random.default_rng(0), (FULL_TABLE, runs))
        yield History(name, [Series(np.arange(runs), values, higher_is_better=False) for values in times])


def report_rates(histories: Iterable[History]) -> None:
    print_table(["History", "Series", "Runs", "Alerts", "Alerts per 100 runs"], map(alert_rate, histories))


def report_planted(histories: Sequence[History]) -> None:
    columns = [title for step in STEPS for title in (f"{step:.0%} found", "Delay")]
    print_table(["Noise of the series", "Planted", *columns], planted_scores(histories))


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    if named := histories_from_arguments(__doc__):
        report_rates(named)
        report_planted(named)
    else:
        report_rates(simulated_histories())
