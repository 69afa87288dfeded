"""How long `holdpace upload` takes over a history of 100,000 points, against a real service on loopback.

The baseline is the least that any importer must do: one process that reads the file into runs, and writes
each run, compressed, to a table of SQLite. Set HOLDPACE_DATABASE_URL to measure on PostgreSQL.
"""

import hashlib
import os
import random
import secrets
import sqlite3
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from holdpace import read_runs
from holdpace.garbage import collector_paused
from side_by_side import meets

POINTS = 100_000
HOLDPACE = [sys.executable, "-m", "holdpace"]


def write_history(file: Path, per_run: int) -> None:
    """Write a CSV history of 100,000 points, `per_run` to each commit."""
    noise, start = random.Random(0), datetime(2020, 1, 1, tzinfo=UTC)
    lines = ["commit,date,benchmark,time (ms)"]
    for number in range(POINTS // per_run):
        commit, date = hashlib.sha1(str(number).encode()).hexdigest(), start + timedelta(minutes=10 * number)
        lines += [
            f"{commit},{date.isoformat()},case{case},{noise.gauss(100, 1):.4f}" for case in range(per_run)
        ]
    file.write_text("\n".join(lines))


@collector_paused()
def baseline(file: Path) -> float:
    """Return the seconds that it takes to read the file and write its runs to one table."""
    started = time.perf_counter()
    with closing(sqlite3.connect(file.with_suffix(".db"))) as database, database:
        database.execute("CREATE TABLE runs (document BLOB)")
        database.executemany(
            "INSERT INTO runs VALUES (?)",
            ((zlib.compress(run.to_json().encode()),) for run in read_runs(file)),
        )
    return time.perf_counter() - started


def holdpace(env: dict[str, str], *arguments: str) -> str:
    """Run a holdpace command, and return what it printed."""
    return subprocess.run(
        [*HOLDPACE, *arguments], env=env, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def measure(folder: Path, env: dict[str, str], per_run: int) -> bool:
    """Import one history twice, print the times, and return whether the target was met."""
    file, project, runs = folder / f"{per_run}.csv", f"import-{secrets.token_hex(4)}", POINTS // per_run
    write_history(file, per_run)
    holdpace(env, "project", "create", project)
    token = holdpace(env, "token", "create", "--project", project, "--role", "upload")
    env = env | {"HOLDPACE_PROJECT": project, "HOLDPACE_TOKEN": token}
    seconds = []
    for new in (runs, 0):
        started = time.perf_counter()
        answer = holdpace(env, "upload", str(file), "--testbed", "gpu")
        seconds.append(time.perf_counter() - started)
        if not answer.startswith(f"stored: {new:,} runs;"):
            sys.exit(f"expected {new:,} new runs, and got: {answer}")
    baseline_seconds = baseline(file)
    first, again = seconds
    print(f"{runs:,} runs of {per_run}: {first:.1f} s, again {again:.1f} s")
    print(f"  the baseline: {baseline_seconds:.1f} s")
    meets("  seconds, which depend on the machine", first, at_most=30)
    return meets("  times the baseline", first / baseline_seconds, at_most=4)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        env = {"HOLDPACE_DATABASE_URL": f"sqlite:///{folder}/holdpace.db"} | dict(os.environ)
        with subprocess.Popen(
            [*HOLDPACE, "serve", "--port", "0"], env=env, stdout=subprocess.PIPE, text=True
        ) as service:
            try:
                assert service.stdout
                env["HOLDPACE_URL"] = service.stdout.readline().strip()
                met = [measure(Path(folder), env, per_run) for per_run in (40, 1)]
            finally:
                service.terminate()
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
