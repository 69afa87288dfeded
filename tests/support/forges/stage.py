"""What a test can do to a repository on any forge, as its people would."""

import itertools
import os
import pwd
from dataclasses import dataclass
from pathlib import Path

from tests.support.commands import git

CI_CACHE = Path(pwd.getpwuid(os.getuid()).pw_dir) / ".cache/holdpace-ci"
WEBHOOK_SECRET = "secret-of-the-webhook"
_serial = itertools.count(1)


@dataclass
class Remark:
    """A comment. `by` is `maintainer`, `visitor` or `bot`."""

    id: int
    by: str
    body: str


class Stage:
    """One repository, whose `main` starts with one commit. `maintainer` may write to it, `visitor` may not.

    Every stage has `access`, `fresh()`, `push`, `tip`, `tag`, `open_pull_request(branch, fork=False)`,
    `comment(number, body, by="maintainer")`, `comments(number)`, `delete_comment(number, id)`, `check(sha)`,
    `merge(number)`, `close(number)`, `delete_fork()`, `kill()` and `start()`.
    """

    def __init__(self, folder):
        self.name = f"kernels-{next(_serial)}"
        self.repository = f"maintainer/{self.name}"
        self._work = Path(folder) / f"work-{self.name}"
        self._work.mkdir()
        self._tips = {}
        git(self._work, "init", "--quiet", "--template=")

    def tip(self, branch="main", fork=False):
        return self._tips[branch, fork]

    def push(self, branch, files, fork=False, force=False):
        """Commit `files` (None deletes one). A new branch starts at `main`; `force` replaces the tip."""
        commit = self._commit(self._tips.get((branch, fork)) or self._tips.get(("main", False)), files, force)
        self._tips[branch, fork] = commit
        self._publish(commit, branch, fork)
        return commit

    def _commit(self, parent, files, amend=False):
        if parent:
            git(self._work, "checkout", "--quiet", "--detach", parent)
        for name, text in files.items():
            path = self._work / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        git(self._work, "add", "--all")
        options = ["--amend"] if amend else []
        git(self._work, "commit", "--quiet", "--allow-empty", *options, "-m", f"Change {next(_serial)}")
        return git(self._work, "rev-parse", "HEAD")
