"""A copy of the working tree in the cache, which is brought up to date and built incrementally.

It is a clone with the uncommitted changes committed, so a build that asks git never takes it for `HEAD`.
"""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from holdpace.files import write_text
from holdpace.git import GitError, Revision, git, require_revision, run_git
from holdpace.schema import Measurement
from holdpace_runners.paired.build_commands import with_variables_filled
from holdpace_runners.paired.build_files import followed_rules
from holdpace_runners.paired.build_record import (
    BuildRecord,
    change_without_effect,
    is_unwatched,
    missed_change,
    reads_that_may_be_new,
    record_clean_build,
    record_incremental_build,
)
from holdpace_runners.paired.checkouts import Checkouts, remove_checkout, remove_entries
from holdpace_runners.paired.clones import clone, fetch_if_missing
from holdpace_runners.paired.helper_files import supply_helpers
from holdpace_runners.paired.incremental import content_of, obstacle_to_incremental_build, remove_leftovers
from holdpace_runners.paired.read_counts import Reads, counting_reads
from holdpace_runners.paired.recipes import variables_that_differ
from holdpace_runners.paired.tree_files import file_id, list_files, read_tree
from holdpace_runners.paired.unseen_steps import code_made_outside, tool_that_may_keep_output

# Some build tools, file systems and Python's own bytecode cache tell times apart only by the second.
_TICK_SECONDS = 1.05


@dataclass(frozen=True)
class WorkingTree(Revision):
    """The working tree as a revision. Unless it `is_committed`, only its copy knows the commit."""

    is_committed: bool

    @property
    def checked_out(self) -> str:
        """The commit that the user's `HEAD` names."""
        return self.commit if self.is_committed else self.parents[0]


@dataclass
class _State:
    """What the copy holds. It is on disk only while nothing is half done."""

    ids: dict[str, str]
    absent: dict[str, str]
    repositories: list[str]
    # What the last build was made by, whether it worked, and the files that have changed since.
    recipe: str | None = None
    works: bool = False
    changed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    # Those of them whose `Content.code` has changed.
    recoded: list[str] = field(default_factory=list)
    # Those of them whose `Content.outline` has changed, each with the new one.
    outlines: dict[str, str] = field(default_factory=dict)
    is_incremental: bool = False
    record: BuildRecord = field(default_factory=BuildRecord)


class WorkingCopy:
    """The working tree's side. One process uses it at a time, and a second one waits."""

    def __init__(
        self, checkouts: Checkouts, environment: str, scope: ExitStack, say: Callable[[str], object]
    ) -> None:
        self._tree, self._say = checkouts.repository, say
        self.folder = checkouts.folder_for("working-tree", environment)
        self._marker = self.folder.with_suffix(".ready")
        lock = checkouts.open_lock(self.folder)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another holdpace, which is measuring this working tree")
            fcntl.flock(lock, fcntl.LOCK_EX)
        scope.callback(self._note_last_use)
        self._files = read_tree(self._tree)
        if not self._update():
            self._copy_anew()
        head = require_revision(self._tree, "HEAD")
        own = require_revision(self.folder, "HEAD")
        self.revision = WorkingTree(
            **vars(replace(own, branch=head.branch)), is_committed=own.commit == self._files.heads["."]
        )

    @property
    def is_incremental(self) -> bool:
        """Whether the build went on from one of other code, so that a faulty rule may have kept some."""
        return self._state.is_incremental

    def start_clean(self, reason: str) -> None:
        """Discard the last build, unless it was from scratch and of these very files."""
        if self._state.changed or self.is_incremental:
            self._announce(reason)
            self._copy_anew()

    def build_once(
        self, recipe: str, build: Callable[[], Measurement | None], named: Iterable[str] = ()
    ) -> Measurement | None:
        """Build, unless nothing has changed: incrementally if that is safe. Returns the failure, or None.

        `named` are the words in the benchmarks' commands and scripts, which tell the programs that matter.
        """
        state = self._state
        if state.recipe == recipe and state.works and not state.changed:
            return None
        is_incremental = state.recipe is not None
        if is_incremental and (reason := self._obstacle(recipe)):
            self._announce(reason)
            self._copy_anew()
            is_incremental = False
        self._marker.unlink()
        if is_incremental:
            held = {*state.ids, *state.absent, *state.repositories}
            remove_leftovers(self.folder, held, state.changed, state.record)
        # The kernel stamps files by a coarser clock.
        started = time.time() - 0.02
        with counting_reads(self.folder, is_unwatched) if recipe else nullcontext(Reads()) as reads:
            failure = build()
        # A build that was killed may have left half a file that looks new.
        if failure and failure.status == "timeout":
            return failure
        if is_incremental := is_incremental and bool(recipe):
            may_be_new = reads_that_may_be_new(reads, state.ids, state.outlines)
            record = record_incremental_build(state.record, self.folder, state.ids, reads, may_be_new)
            expected = self._expected_reads()
            missed = missed_change(state.record, record, reads, expected)
            recoded = {name: expected[name] for name in state.recoded}
            missed = missed or change_without_effect(state.record, record, recoded, named)
            missed = missed or self._unseen_step(recipe, reads, record, started)
            # One that failed may only be unable to run twice, as `mkdir build` is.
            if reason := "the incremental build failed" if failure else missed:
                self._announce(reason)
                self._copy_anew()
                return self.build_once(recipe, build)
        else:
            record = record_clean_build(self.folder, self._state.ids, reads) if recipe else BuildRecord()
        built = replace(self._state, recipe=recipe, works=not failure, is_incremental=is_incremental)
        self._save(replace(built, changed=[], added=[], recoded=[], outlines={}, record=record))
        return failure

    def leave_unbuilt(self) -> None:
        """Make sure that no earlier suite's build is left, nor a stale one that a benchmark itself made."""
        self.build_once("", lambda: None)

    def supply(self, helpers: Mapping[PurePosixPath, Path]) -> None:
        supply_helpers(self.folder, helpers)

    def _obstacle(self, recipe: str) -> str | None:
        state = self._state
        if not state.works:
            # A rule that failed may have left half a file that looks new.
            return "the last build failed"
        if state.recipe != recipe:
            return (
                variables_that_differ(state.recipe, recipe)
                or "the commands, the compilers or the outer environment have changed"
            )
        if not recipe:
            return None
        expected = self._expected_reads()
        return obstacle_to_incremental_build(
            self.folder, state.ids, expected, state.added, recipe, state.record
        )

    def _unseen_step(self, recipe: str, reads: Reads, record: BuildRecord, started: float) -> str | None:
        state = self._state
        followed, _ = followed_rules(self.folder, record.counts.keys() & state.ids.keys(), recipe)
        rules = with_variables_filled(followed)
        opened = [name for name in reads.counts if name in state.ids or name in record.programs]
        edited = [name for name in state.changed if name in reads.counts]
        reason = tool_that_may_keep_output(self.folder, rules, opened, edited)
        return reason or code_made_outside(self.folder, rules, started)

    def _expected_reads(self) -> dict[str, int]:
        """How often a build from scratch reads each file that has changed."""
        state = self._state
        old = state.ids.keys() - set(state.added)
        return {name: state.record.reads_of(name, old) for name in sorted(state.changed)}

    def _announce(self, reason: str) -> None:
        if self._state.recipe:
            self._say(f"Building the working tree from scratch, as {reason}")

    def _update(self) -> bool:
        """Copy what has changed since the last call. Returns False if it has to be copied anew."""
        try:
            stored = json.loads(self._marker.read_text())
            self._state = old = _State(**stored | {"record": BuildRecord(**stored["record"])})
            wait = self._marker.stat().st_mtime + _TICK_SECONDS - time.time()
        except (OSError, ValueError, TypeError, KeyError):
            return False
        files = self._files
        if gone := sorted(old.ids.keys() - files.ids.keys()):
            self._announce(f"{gone[0]} is gone")
            return False
        # If the clock was put back, new files would look older than the build.
        if (old.absent, old.repositories) != (files.absent, [*files.heads]) or wait > 2 * _TICK_SECONDS:
            return False
        self._marker.unlink()
        supply_helpers(self.folder, {})
        changed = [name for name, own in files.ids.items() if old.ids.get(name) != own]
        added = [name for name in changed if name not in old.ids]
        for name in changed:
            is_inside = (self.folder / name).parent.resolve().is_relative_to(self.folder.resolve())
            if not is_inside or file_id(self.folder / name) != old.ids.get(name):
                self._announce(f"the build writes to {name}")
                return False
            if name not in added and (self.folder / name).lstat().st_nlink > 1:
                self._announce(f"the build makes a hard link to {name}")
                return False
        before = {name: content_of(self.folder / name) for name in changed}
        if changed:
            time.sleep(max(wait, 0))
        try:
            self._copy(changed)
            self._commit(changed)
        except (GitError, OSError):
            return False
        after = {name: content_of(self.folder / name) for name in changed}
        outlines = old.outlines | {
            name: after[name].outline for name in changed if after[name].outline != before[name].outline
        }
        changes = replace(old, changed=old.changed + changed, added=old.added + added, outlines=outlines)
        recoded = [name for name in changed if after[name].code != before[name].code]
        self._save(replace(changes, recoded=old.recoded + recoded, ids=files.ids))
        return True

    def _copy_anew(self) -> None:
        files = self._files
        remove_checkout(self.folder)
        gone, started = [], time.time()
        for place, head in files.heads.items():
            inner = [os.path.relpath(each, place) for each in files.heads]
            clone(self._tree / place, head, self.folder / place, without=inner)
            held = (str(PurePosixPath(place, name)) for name in list_files(self.folder / place))
            gone += [name for name in held if not any(name in each for each in (files.ids, files.absent))]
        gone = [name for name in gone if name not in files.heads]
        for name in gone:
            remove_entries([self.folder / name])
            # An empty folder would be a package to Python.
            with suppress(OSError):
                os.removedirs((self.folder / name).parent)
        changed = [name for name, own in files.ids.items() if file_id(self.folder / name) != own]
        self._copy(changed, untracked_age=time.time() - started + _TICK_SECONDS)
        self._commit([*gone, *changed])
        self._save(_State(files.ids, files.absent, [*files.heads]))

    def _copy(self, names: Collection[str], untracked_age: float = 0.02) -> None:
        """Copy files, with the time of now. An untracked one is older, as the user may have generated it."""
        # The kernel stamps files by a coarser clock, and what the build writes must not look older.
        now = time.time() - 0.02
        for name in names:
            file = self.folder / name
            remove_entries([file])
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self._tree / name, file, follow_symlinks=False)
            moment = now - untracked_age if name in self._files.untracked else now
            os.utime(file, (moment, moment), follow_symlinks=False)
            # The user may have saved it again since it was listed.
            self._files.ids[name] = file_id(file) or ""

    def _commit(self, names: Collection[str]) -> None:
        """Commit the files in each repository, innermost first. Equal trees give equal commits."""
        files = self._files
        by_repository: dict[str, list[str]] = {place: [] for place in files.heads}
        for name in [*names, *list(files.heads)[1:]]:
            place = files.repository_of(name)
            by_repository[place].append(os.path.relpath(name, place))
        for place, head in reversed(files.heads.items()):
            folder = self.folder / place
            fetch_if_missing(self._tree / place, head, folder)
            listed = b"".join(os.fsencode(name) + b"\0" for name in by_repository[place])
            # Removed first, as git passes over a file whose size and second are those that it knows.
            for how in (["--force-remove"], ["--add", "--remove", "--replace"]):
                update = ("update-index", *how, "-z", "--stdin")
                run_git(folder, *update, stdin=listed, settings=["core.safecrlf=false"])
            content, commit = git(folder, "write-tree"), head
            if content != git(folder, "rev-parse", f"{head}^{{tree}}"):
                date = git(folder, "show", "-s", "--no-show-signature", "--format=%ct", head)
                who = f"holdpace <> {date} +0000"
                text = (
                    f"tree {content}\nparent {head}\nauthor {who}\ncommitter {who}\n\nUncommitted changes\n"
                )
                made = run_git(folder, "hash-object", "-t", "commit", "-w", "--stdin", stdin=text.encode())
                commit = made.decode().strip()
            git(folder, "update-ref", "--no-deref", "HEAD", commit)
            # Git reads the files that are as new as its index, and would pass for a step of the build.
            with suppress(FileNotFoundError):
                os.utime(folder / ".git" / "index", (time.time() + 1,) * 2)

    def _save(self, state: _State) -> None:
        self._state = state
        write_text(self._marker, json.dumps(state, default=vars))

    def _note_last_use(self) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._marker)
