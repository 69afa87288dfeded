"""Checkouts of commits, apart from the user's working tree, and kept with their builds."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import platformdirs

from holdpace.files import naming
from holdpace.git import ask, git
from holdpace.schema import Measurement

_KEPT = 16


class Checkout:
    """One commit's folder. It has a shared lock while it is measured, and an exclusive one while it changes.

    Measured code may write anywhere in it. So its state is kept in marker files beside it, and once that
    code has run, git never runs here again: a checkout that must be clean is cloned again.
    """

    def __init__(self, folder: Path, lock: IO[str], clone: Callable[[], None]) -> None:
        self.folder, self._lock, self._clone = folder, lock, clone
        self._ready, self._built = folder.with_suffix(".ready"), folder.with_suffix(".built")
        self._builds: dict[str, Measurement | None] = {}
        self._untouched = False
        self._change_unless(lambda: self._ready.exists() and folder.exists(), self._clone_again)

    def build_once(self, command: str, build: Callable[[], Measurement | None]) -> Measurement | None:
        """Build, unless this command has built here before. Returns the failure, or None.

        Only a build that worked is remembered on disk: a failure may have been the machine's.
        """

        def is_built() -> bool:
            return self._built.exists() and self._built.read_text() == command

        def build_clean() -> None:
            if not self._untouched:
                self._clone_again()
            self._untouched = False
            self._builds[command] = build()
            if self._builds[command] is None:
                self._built.write_text(command)

        if command not in self._builds:
            self._change_unless(is_built, build_clean)
        return self._builds.get(command)

    def _clone_again(self) -> None:
        _remove(self.folder)
        self._clone()
        self._ready.touch()
        self._untouched = True

    def _change_unless(self, is_done: Callable[[], bool], change: Callable[[], None]) -> None:
        """Make a change under the exclusive lock, unless it is done, perhaps by another process."""
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        if not is_done():
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            if not is_done():
                change()
            fcntl.flock(self._lock, fcntl.LOCK_SH)


class Checkouts:
    """A cache of clones that borrow a repository's objects. Unlike worktrees, they leave no trace in it."""

    def __init__(self, repository: Path, scope: ExitStack, home: Path | None = None) -> None:
        self.repository, self._scope = repository, scope
        self._home = home or cache_folder() / "checkouts" / digest(str(repository))
        self._open: dict[Path, Checkout] = {}
        with naming(self._home):
            self._home.mkdir(parents=True, exist_ok=True)

    def get(self, commit: str, environment: str) -> Checkout:
        """The checkout of a commit. A build belongs to its environment, so each environment has its own."""
        folder = self._home / f"{commit[:16]}-{digest(environment)}"
        if folder not in self._open:
            lock = folder.with_suffix(".lock")
            file = self._scope.enter_context(lock.open("a"))
            lock.touch()
            self._open[folder] = Checkout(folder, file, lambda: self._clone(commit, folder))
            for old in newest_first(self._home)[_KEPT:]:
                remove_unless_in_use(old)
        return self._open[folder]

    def _clone(self, commit: str, folder: Path) -> None:
        git(self._home, "clone", "--shared", "--no-checkout", "--", str(self.repository), str(folder))
        # A shallow repository cannot lend its objects, and a clone copies only those of its branches.
        if not ask(folder, "rev-parse", "--verify", f"{commit}^{{commit}}"):
            git(folder, "fetch", "--update-shallow", "origin", commit)
        git(folder, "checkout", "--detach", commit)
        if (folder / ".gitmodules").exists():
            # Relative addresses of submodules start from the origin's.
            if origin := ask(self.repository, "remote", "get-url", "origin"):
                git(folder, "remote", "set-url", "--", "origin", origin)
            git(folder, "submodule", "update", "--init", "--recursive")


def cache_folder() -> Path:
    return platformdirs.user_cache_path("holdpace", appauthor=False)


def newest_first(home: Path) -> list[Path]:
    """The checkouts in a folder, most recently used first."""
    locks = [lock for lock in home.glob("*.lock") if lock.with_suffix("").exists()]
    return [lock.with_suffix("") for lock in sorted(locks, key=lambda lock: -lock.stat().st_mtime)]


def remove_unless_in_use(folder: Path) -> None:
    """Remove a checkout, unless a process holds its lock."""
    with folder.with_suffix(".lock").open("a") as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _remove(folder)


def remove_tree(folder: Path) -> None:
    """Remove a folder, including what a build made read-only, as Go and Bazel do."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        with suppress(OSError):
            folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def digest(text: str) -> str:
    """A short hash, for a folder's name."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _remove(folder: Path) -> None:
    for marker in (".ready", ".built"):
        folder.with_suffix(marker).unlink(missing_ok=True)
    remove_tree(folder)
