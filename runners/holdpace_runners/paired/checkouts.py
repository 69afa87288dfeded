"""Checkouts of commits, apart from the user's working tree, and kept with their builds."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import platformdirs

from holdpace.files import naming
from holdpace.git import ask, git
from holdpace.schema import Measurement

_KEPT = 16


class Checkout:
    """Locked while it is in use: shared for measuring, and alone for changing it."""

    def __init__(self, folder: Path, lock: IO[str]) -> None:
        self.folder, self._lock = folder, lock
        self._builds: dict[str, Measurement | None] = {}

    def build_once(self, command: str, build: Callable[[], Measurement | None]) -> Measurement | None:
        """Only a build that worked is remembered on disk: a failure may have been the machine's."""
        marker = self.folder / ".git" / "holdpace-built"

        def is_built() -> bool:
            return marker.exists() and marker.read_text() == command

        def build_afresh() -> None:
            marker.unlink(missing_ok=True)
            git(self.folder, "reset", "--hard")
            git(self.folder, "clean", "-ffdx")
            self._builds[command] = build()
            if self._builds[command] is None:
                marker.write_text(command)

        if command not in self._builds:
            self.change_unless(is_built, build_afresh)
        return self._builds.get(command)

    def change_unless(self, is_done: Callable[[], bool], change: Callable[[], None]) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        if not is_done():
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            if not is_done():
                change()
            fcntl.flock(self._lock, fcntl.LOCK_SH)


class Checkouts:
    """Clones that borrow the repository's objects. Unlike worktrees, they leave no trace in it."""

    def __init__(self, repository: Path, scope: ExitStack) -> None:
        self._repository, self._scope = repository, scope
        self._home = (
            platformdirs.user_cache_path("holdpace", appauthor=False) / "checkouts" / _digest(str(repository))
        )
        self._open: dict[Path, Checkout] = {}
        with naming(self._home):
            self._home.mkdir(parents=True, exist_ok=True)

    def get(self, commit: str, environment: str) -> Checkout:
        """A build belongs to its environment, so each environment has a checkout of its own."""
        folder = self._home / f"{commit[:16]}-{_digest(environment)}"
        if folder not in self._open:
            lock = folder.with_suffix(".lock")
            checkout = self._open[folder] = Checkout(folder, self._scope.enter_context(lock.open("a")))
            lock.touch()
            ready = folder / ".git" / "holdpace-checked-out"
            checkout.change_unless(ready.exists, lambda: self._clone(commit, folder, ready))
            self._prune()
        return self._open[folder]

    def _clone(self, commit: str, folder: Path, ready: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        git(self._home, "clone", "--shared", "--no-checkout", "--", str(self._repository), str(folder))
        # A shallow repository cannot lend its objects, and a clone copies only those of its branches.
        if not ask(folder, "rev-parse", "--verify", f"{commit}^{{commit}}"):
            git(folder, "fetch", "--update-shallow", "origin", commit)
        git(folder, "checkout", "--detach", commit)
        if (folder / ".gitmodules").exists():
            # Relative addresses of submodules start from the origin's.
            if origin := ask(self._repository, "remote", "get-url", "origin"):
                git(folder, "remote", "set-url", "--", "origin", origin)
            git(folder, "submodule", "update", "--init", "--recursive")
        ready.touch()

    def _prune(self) -> None:
        locks = [lock for lock in self._home.glob("*.lock") if lock.with_suffix("").exists()]
        for lock in sorted(locks, key=lambda lock: lock.stat().st_mtime, reverse=True)[_KEPT:]:
            with lock.open("a") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                (lock.with_suffix("") / ".git" / "holdpace-checked-out").unlink(missing_ok=True)
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
