"""Time the pages of a project with 3,500 series and a year of daily runs, 200 agents and 5,000 jobs.

OPENBLAS_NUM_THREADS=1 python benchmarks/page_speed.py [DATABASE_URL]

The baseline, timed in the same run, parses one run's JSON with the standard library. Times are the CPU time
of this process, which holds the service, and SQLite too. A database that was filled before is used again.
"""

import hashlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median

import numpy as np
import structlog
from fastapi.testclient import TestClient

from holdpace.api.jobs import Claim, Work
from holdpace.garbage import collect_rarely
from holdpace.limits import Limits
from holdpace.schema import UploadedRun
from holdpace_service.app import create_app
from holdpace_service.auth.roles import Role
from holdpace_service.auth.tokens import create_token
from holdpace_service.background import create_worker
from holdpace_service.ingest.store import store_run
from holdpace_service.jobs.leases import claim_job
from holdpace_service.jobs.queue import Priority, add_job
from holdpace_service.outbox.worker import Context
from holdpace_service.projects.store import NewProject, Project, create_project, find_project, require_project
from holdpace_service.settings import ServiceSettings
from holdpace_service.storage.database import Database
from holdpace_service.storage.migrate import migrate
from holdpace_service.web.addresses import Addresses

_SERIES, _DAYS, _ROUNDS = 3500, 365, 7
_AGENTS, _JOBS = 200, 5000
_MOST_SECONDS, _MOST_BYTES = 0.3, 300_000
_URLS = Addresses("", "speed")


def commit_of(day: int) -> str:
    return hashlib.sha256(str(day).encode()).hexdigest()[:40]


def run_of(day: int) -> str:
    """Make one day's run as JSON. It has 1% of noise, and every 50th series gets slower on some day."""
    numbers = np.arange(_SERIES)
    levels = (100 + numbers) * np.where((numbers % 50 == 0) & (day > numbers % _DAYS), 0.9, 1)
    samples = levels[:, None] * np.random.default_rng(day).lognormal(0, 0.01, (_SERIES, 3))
    results = [
        {
            "benchmark": f"model-{number // 10}",
            "params": {"batch": 2 ** (number % 5), "dtype": ("fp16", "fp32")[number % 2]},
            "metrics": [{"name": "rate", "unit": "inferences/s", "better": "higher", "samples": own}],
        }
        for number, own in enumerate(samples.tolist())
    ]
    when = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(day)
    where = {"commit": commit_of(day), "parents": [commit_of(day - 1)], "branch": "main", "testbed": "gpu"}
    return json.dumps({"id": f"day-{day}", "measured_at": when.isoformat(), "results": results} | where)


def fill(database: Database) -> None:
    """Store the project, unless the database has it already."""
    migrate(database)
    with database.writing() as connection:
        if find_project(connection, _URLS.project):
            return
        project = create_project(connection, NewProject(name=_URLS.project, public=True))
    for day in range(_DAYS):
        store_run(database, project, UploadedRun.model_validate_json(run_of(day)))
    add_activity(database, project)


def add_activity(database: Database, project: Project) -> None:
    """Add pull requests, the alerts that the history holds, and a busy fleet."""
    for number in range(_DAYS - _ROUNDS - 1, _DAYS):
        proposed: dict[str, object] = {"id": f"pull-{number}", "commit": commit_of(-number), "branch": "work"}
        proposed |= {"pull_request": number, "base_commit": commit_of(number - 1)}
        store_run(database, project, UploadedRun.model_validate(json.loads(run_of(number)) | proposed))
    settings = ServiceSettings()
    worker = create_worker(Context(database, settings))
    while worker.do_next(datetime.now(UTC) + timedelta(seconds=10)):
        pass
    with database.writing() as connection:
        for number in range(_JOBS + _AGENTS):
            work = Work(kind="commit", head=commit_of(number), branch="main")
            add_job(connection, project, work, f"gpu-{number % 8}", Priority.back_fill)
        for number in range(_AGENTS):
            claim = Claim(
                agent=f"agent-{number}", testbed=f"gpu-{number % 8}", device="a card", lease=f"{number:032}"
            )
            claim_job(connection, project, claim, settings)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(database: Database) -> bool:
    """Print each page's time and size, and return whether all meet the targets."""
    pages: dict[str, Callable[[int], str]] = {
        "overview": lambda day: _URLS.page(),
        "overview, searched": lambda day: _URLS.page(q="fp16", sort="name"),
        "comparison": lambda day: _URLS.comparison(None, commit_of(day)),
        "comparison, sorted": lambda day: _URLS.page("compare", head=commit_of(day), sort="name", page=2),
        "picker": lambda day: _URLS.page("compare", pick="environments"),
        "series": lambda day: _URLS.page("series", benchmark=f"model-{day - 100}"),
        "runs": lambda day: _URLS.page("runs"),
        "run": lambda day: _URLS.run(f"day-{day}"),
        "alerts": lambda day: _URLS.page("alerts"),
        "alert": lambda day: _URLS.alert(_DAYS - day),
        "pull requests": lambda day: _URLS.page("pulls"),
        "pull request": lambda day: _URLS.pull_request(day),
        "fleet": lambda day: _URLS.page("fleet"),
        "the queue's end": lambda day: _URLS.page("fleet", state="queued", page=200),
        "agents": lambda day: _URLS.page("agents"),
        "job": lambda day: _URLS.job(day),
        "housekeeping": lambda day: _URLS.page("housekeeping"),
        "testbed settings": lambda day: _URLS.page("settings", "testbeds"),
        "API reference": lambda day: _URLS.page("api"),
    }
    document, all_met = run_of(0), True
    days = range(_DAYS - _ROUNDS - 1, _DAYS)
    times: dict[str, list[float]] = {name: [] for name in ("baseline", *pages)}
    with database.writing() as connection:
        token = create_token(connection, require_project(connection, _URLS.project), Role.admin)
    with TestClient(create_app(database, Limits()), headers={"Authorization": f"Bearer {token}"}) as http:
        collect_rarely()  # As `holdpace serve` does.
        for day in days:
            times["baseline"].append(cpu_seconds(partial(json.loads, document)))
            for name, address in pages.items():
                times[name].append(cpu_seconds(partial(http.get, address(day))))
        # The first round only warms up.
        baseline = median(times["baseline"][1:])
        print(f"baseline: {baseline * 1000:.1f} ms; targets: {_MOST_SECONDS} s, {_MOST_BYTES:,} bytes")
        for name, address in pages.items():
            taken, size = median(times[name][1:]), len(http.get(address(days[-1])).raise_for_status().content)
            met = taken <= _MOST_SECONDS and size <= _MOST_BYTES
            all_met = all_met and met
            figures = f"{taken * 1000:5.0f} ms {taken / baseline:6.1f} baselines {size:9,} bytes"
            print(f"{name:20} {figures} {'met' if met else 'MISSED'}")
    return all_met


def main() -> int:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as folder:
        url = sys.argv[1] if len(sys.argv) > 1 else f"sqlite:///{folder}/speed.db"
        with closing(Database(url)) as database:
            fill(database)
            return 0 if measure(database) else 1


if __name__ == "__main__":
    sys.exit(main())
