"""What git knows about the checkout that is measured."""

import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path


@dataclass(frozen=True)
class Revision:
    commit: str
    branch: str
    parents: list[str]
    committed_at: datetime
    dirty: bool


def current_revision(folder: Path) -> Revision | None:
    """None outside a repository, before its first commit, or without git."""
    commit = _ask(folder, "rev-parse", "--verify", "HEAD")
    if not commit:
        return None
    # The raw object still names its parents in a shallow clone, where `git log` shows none.
    header = _ask(folder, "cat-file", "commit", commit).partition("\n\n")[0].split("\n")
    committer = next(line for line in header if line.startswith("committer "))
    return Revision(
        commit=commit,
        branch=_ask(folder, "branch", "--show-current") or "HEAD",
        parents=[line.split()[1] for line in header if line.startswith("parent ")],
        committed_at=datetime.fromtimestamp(int(committer.split()[-2]), UTC),
        dirty=bool(_ask(folder, "status", "--porcelain", "--untracked-files=no")),
    )


def _ask(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
