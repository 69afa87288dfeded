"""Asking git about the repository that is measured."""

import os
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from holdpace.errors import HoldpaceError
from holdpace.text import one_line

# Set inside a hook, these would turn every command on a checkout against the user's own repository.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_ORIGIN_SECONDS = 120
NO_BRANCH = "HEAD"


@dataclass(frozen=True)
class Revision:
    """`branch` is `NO_BRANCH` if the revision was not named by a branch."""

    commit: str
    branch: str
    parents: list[str]
    committed_at: datetime
    subject: str


def git(folder: Path, *arguments: str, unattended: bool = False) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
    if unattended:
        variables["GIT_TERMINAL_PROMPT"] = "0"
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_ORIGIN_SECONDS if unattended else None,
        )
    except subprocess.TimeoutExpired as error:
        raise HoldpaceError(f"git {arguments[0]}: no answer within {_ORIGIN_SECONDS} s") from error
    except OSError as error:
        raise HoldpaceError(f"cannot run git in {folder}: {error.strerror}") from error
    if done.returncode:
        raise HoldpaceError(f"git {arguments[0]}: {one_line(done.stderr.strip(), 400)}")
    return done.stdout.strip()


def ask(folder: Path, *arguments: str) -> str:
    """Empty outside a repository, without git, or when git has no answer."""
    try:
        return git(folder, *arguments)
    except HoldpaceError:
        return ""


def ask_origin(folder: Path, *arguments: str) -> str:
    """As `ask`, for what goes over the network: it never waits for a password, and never for long."""
    try:
        return git(folder, *arguments, unattended=True)
    except HoldpaceError:
        return ""


def find_revision(folder: Path, name: str = "HEAD") -> Revision | None:
    commit = "" if name.startswith("-") else ask(folder, "rev-parse", "--verify", f"{name}^{{commit}}")
    if not commit:
        return None
    # The raw object still names its parents in a shallow clone, where `git log` shows none.
    header, _, message = git(folder, "cat-file", "commit", commit).partition("\n\n")
    lines = header.split("\n")
    committer = next(line for line in lines if line.startswith("committer "))
    reference = ask(folder, "rev-parse", "--symbolic-full-name", name)
    return Revision(
        commit=commit,
        branch=reference.removeprefix("refs/heads/") if reference.startswith("refs/heads/") else NO_BRANCH,
        parents=[line.split()[1] for line in lines if line.startswith("parent ")],
        committed_at=datetime.fromtimestamp(int(committer.split()[-2]), UTC),
        subject=one_line(message.partition("\n")[0]),
    )


def require_revision(folder: Path, name: str) -> Revision:
    revision = find_revision(folder, name)
    if revision is None:
        raise HoldpaceError(f"git knows no commit {name!r} here")
    return revision


def is_dirty(folder: Path) -> bool:
    return bool(ask(folder, "status", "--porcelain", "--untracked-files=no"))


def merge_base(folder: Path, head: str, target: str | None) -> str | None:
    """Where `head` left `target`, or the default branch. None if it is on that branch, or git cannot say."""
    for name in [target] if target else _DEFAULT_BRANCHES:
        if revision := find_revision(folder, name):
            # A shallow clone may not reach the place. A target that was named then stands for it.
            found = common_ancestor(folder, head, revision.commit) or (revision.commit if target else None)
            return None if found == head else found
    return None


def common_ancestor(folder: Path, one: str, other: str) -> str | None:
    """The merge base, if it is certain. In a shallow clone git may name an older one, reached by a merge."""
    found = ask(folder, "merge-base", one, other)
    if not found:
        return None
    if found in (one, other) or not (cut := shallow_commits(folder)):
        return found
    return found if cut.isdisjoint(ask(folder, "rev-list", one, other, f"^{found}", "--").split()) else None


def shallow_commits(folder: Path) -> set[str]:
    """The commits whose parents a shallow clone hides."""
    file = folder / ask(folder, "rev-parse", "--git-path", "shallow")
    return set(file.read_text().split()) if file.is_file() else set()


def tags_at(folder: Path, commit: str) -> list[str]:
    return ask(
        folder, "for-each-ref", "--format=%(refname:strip=2)", f"--points-at={commit}", "refs/tags"
    ).split()


def ancestors(folder: Path, commit: str, most: int) -> list[str]:
    """Along first parents, nearest first. Shortened, as every run carries them."""
    found = ask(folder, "rev-list", "--first-parent", "--skip=1", f"--max-count={most}", commit, "--")
    return [ancestor[:12] for ancestor in found.split()]
