"""A CI job's git clone, which is usually shallow."""

import re
from pathlib import Path

from holdpace.git import Revision, ask_origin, common_ancestor, find_revision, shallow_commits

_DEEPEN_STEPS = (50, 500, 5000)
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")


class Clone:
    """Answers questions about commits, and fetches from `origin` whatever a shallow clone lacks for that."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._steps = iter(_DEEPEN_STEPS)
        self._deepened = False

    def commit(self, commit: str | None) -> Revision | None:
        """The commit with this id, fetched if need be. None if it cannot be found."""
        if not (commit and re.fullmatch("[0-9a-fA-F]{6,64}", commit)):
            return None
        if find_revision(self.folder, commit) is None:
            self._fetch(commit)
        return find_revision(self.folder, commit)

    def branch(self, name: str | None) -> Revision | None:
        """The tip of a branch, or of the default branch for None.

        `origin` is asked first, because a workspace that is used again may hold an old tip.
        """
        if name is None:
            listed = ask_origin(self.folder, "ls-remote", "--symref", "origin", "HEAD")
            found = re.match(r"ref: refs/heads/(\S+)", listed)
            return self.branch(found[1]) if found else None
        tracking = f"refs/remotes/origin/{name}"
        listed = ask_origin(self.folder, "ls-remote", "origin", f"refs/heads/{name}")
        found = re.search(rf"^(\w+)\trefs/heads/{re.escape(name)}$", listed, re.MULTILINE)
        return (self.commit(found[1]) if found else None) or find_revision(self.folder, tracking)

    def merge_base(self, one: str, other: str) -> str | None:
        """The merge base of two commits.

        The clone is deepened until it shows, or cannot be deepened further.
        """
        while (found := common_ancestor(self.folder, one, other)) is None and self._deepen(one, other):
            pass
        return found

    def fetch_ancestors(self, commit: str) -> None:
        """Deepen the clone far enough for the ancestors that a run lists."""
        if not self._deepened:
            self._deepen(commit)

    def _fetch(self, commit: str) -> None:
        # --depth would make a whole clone shallow.
        depth = ["--depth=1"] if shallow_commits(self.folder) else []
        ask_origin(self.folder, *_FETCH, *depth, "origin", commit)

    def _deepen(self, *commits: str) -> bool:
        """Fetch more history, and say whether any came."""
        before, step = shallow_commits(self.folder), next(self._steps, None)
        if not (before and step):
            return False
        self._deepened = True
        ask_origin(self.folder, *_FETCH, f"--deepen={step}", "origin", *commits)
        return shallow_commits(self.folder) != before
