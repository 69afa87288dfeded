"""What a CI system says about its job, in the same words for every system."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Proposal:
    """A pull request. `target_commit` is on the branch `target`, and no older than where the head left it."""

    head: str
    branch: str
    number: int | None
    target: str | None = None
    target_commit: str | None = None


@dataclass(frozen=True)
class Build:
    """`commit` is what the system checks out by itself. `branch`, `tag` and `base` describe that commit.

    A test merge has no branch. `source` is the build whose files this job passes on.
    """

    commit: str | None
    branch: str | None = None
    tag: str | None = None
    base: str | None = None
    default_branch: str | None = None
    proposal: Proposal | None = None
    source: "Build | None" = None
    trusted: bool = True


def fork_branch(owner: str | None, branch: str) -> str:
    """No branch of git has a colon in its name, so a fork's `main` is never taken for the project's."""
    return f"{owner or 'fork'}:{branch}"


def number_in(text: object) -> int | None:
    return int(str(text)) if str(text).isdecimal() else None
