"""Writing to the step summary of GitHub Actions and Gitea Actions."""

import os
from pathlib import Path

from holdpace.ci.commit_lookup import warn

# Past this size, GitHub shows nothing of the step's summary.
_MAX_BYTES = 1 << 20


def summary_file() -> Path | None:
    return Path(name) if (name := os.environ.get("GITHUB_STEP_SUMMARY")) else None


def add_to_summary(markdown: str) -> None:
    """Append to the step summary, if the job has one. A failure to write it is only a warning."""
    if (file := summary_file()) is None:
        return
    addition = f"\n{markdown}\n".encode()
    try:
        with file.open("ab") as opened:
            if opened.tell() + len(addition) > _MAX_BYTES:
                warn("the step summary is full, so the comparison is left out of it")
            else:
                opened.write(addition)
    except OSError as error:
        warn(f"the step summary cannot be written: {error}")
