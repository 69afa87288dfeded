"""The demo's calls of the `holdpace` command."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOLDPACE = [sys.executable, "-m", "holdpace"]


def holdpace(*arguments: str) -> str:
    """Run `holdpace` and return its output. Exits if it fails."""
    done = subprocess.run([*HOLDPACE, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"holdpace {arguments[0]} failed: {done.stderr}")
    return done.stdout.strip()


@contextmanager
def in_background(log: Path, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    """Run `holdpace` for the length of the context, with its errors written to `log`."""
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*HOLDPACE, *arguments], stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
