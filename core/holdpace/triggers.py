"""Which cases a run may leave out, by the suite's `on`, `testbeds`, `paths` and `ignore_paths`.

The runners and the service both decide by this. Whatever is not known leaves nothing out.
"""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, get_args

from pydantic import BaseModel, BeforeValidator, Field

from holdpace.errors import HoldpaceError
from holdpace.git import GitError, run_git
from holdpace.path_patterns import PathPattern, covers, touches
from holdpace.schema import Event, LeftOutFor, Name
from holdpace.text import decode
from holdpace.validation import in_usual_case, validate

SUITE_PATH = "holdpace.toml"
EVENTS: tuple[Event, ...] = get_args(Event)
# git's modes of a link and of a submodule. Either may stand for any number of files.
OPAQUE_MODES = ("120000", "160000")

_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Events = Annotated[list[Event], _Listed, Field(min_length=1)]
Testbeds = Annotated[list[Name], _Listed, Field(min_length=1, max_length=100)]
Paths = Annotated[list[PathPattern], _Listed, Field(min_length=1, max_length=1000)]
IgnoredPaths = Annotated[list[PathPattern], _Listed, Field(max_length=1000)]


class Trigger(BaseModel):
    """The keys of a `[[benchmark]]` that say which cases it has and when they are due. None means always."""

    name: str
    params: dict[str, Annotated[list[object], _Listed]] = {}
    on: Events | None = None
    testbeds: Testbeds | None = None
    paths: Paths | None = None


class SuiteTriggers(BaseModel):
    """As much of a suite as says when it is measured. The runners check the rest."""

    ignore_paths: IgnoredPaths = []
    benchmark: list[Trigger] = Field(min_length=1)


def read_triggers(content: bytes) -> SuiteTriggers | None:
    """Read a suite file's triggers. None if it is not valid."""
    try:
        return validate(SuiteTriggers, in_usual_case(tomllib.loads(decode(content)), SuiteTriggers))
    except (HoldpaceError, ValueError, RecursionError):
        return None


def is_ignored(path: str, ignore_paths: Sequence[str]) -> bool:
    return any(covers(pattern, path) for pattern in ignore_paths)


@dataclass(frozen=True)
class Change:
    """The paths that a pull request changes, and all paths of its target. See `path_patterns` for both."""

    changed: Sequence[str]
    of_target: Sequence[str]


class Occasion:
    """What a run is for: an event, a testbed and, for a pull request, its change.

    Without an event somebody asked for the run, and only `testbeds` counts.
    """

    def __init__(
        self,
        event: Event | None,
        testbed: str | None,
        change: Change | None = None,
        ignore_paths: Sequence[str] = (),
    ) -> None:
        self.event, self._testbed, self._ignore_paths = event, testbed, ignore_paths
        self._change = change if event == "pull_request" else None
        self._by_paths: dict[tuple[str, ...], LeftOutFor | None] = {}

    def reason_to_leave_out(self, trigger: Trigger) -> LeftOutFor | None:
        """Why a benchmark is not measured, or None if it is.

        `testbeds` comes last, so it says that the benchmark is due, but on another testbed.
        """
        if self.event and trigger.on and self.event not in trigger.on:
            return "on"
        if self._is_ignored:
            return "ignore_paths"
        if trigger.paths and (reason := self._reason_in_paths(tuple(trigger.paths))):
            return reason
        if self._testbed and trigger.testbeds:
            name = self._testbed.casefold()
            if not any(
                name == each or fnmatchcase(name, each) for each in map(str.casefold, trigger.testbeds)
            ):
                return "testbeds"
        return None

    @cached_property
    def _is_ignored(self) -> bool:
        change = self._change
        return change is not None and all(is_ignored(path, self._ignore_paths) for path in change.changed)

    def _reason_in_paths(self, patterns: tuple[str, ...]) -> LeftOutFor | None:
        if (change := self._change) and patterns not in self._by_paths:
            if any(touches(pattern, path) for pattern in patterns for path in change.changed):
                self._by_paths[patterns] = None
            else:
                exist = all(any(touches(each, path) for path in change.of_target) for each in patterns)
                self._by_paths[patterns] = "paths" if exist else "unknown_paths"
        return self._by_paths.get(patterns)


def read_change(folder: Path, head: str, target: str, suite: str, *bases: str) -> Change | None:
    """Ask git what `head` changes: since each commit where it left `target`, and since each of `bases`.

    A renamed file has both of its names. None if git cannot say, if nothing changed, or if the `suite` file
    did: any case may then be affected.
    """
    try:
        starts = {*run_git(folder, "merge-base", "--all", head, target).decode().split(), *bases}
        new, changed = _tree(folder, head), set[str]()
        of_target = {path for path, _ in _tree(folder, target)}
        for start in starts:
            if read_file(folder, start, suite) != read_file(folder, head, suite):
                return None
            old = _tree(folder, start)
            changed |= {path for path, _ in old ^ new}
            if any(path not in of_target for path, _ in old - new):
                # The target has moved a changed file, and a merge takes the change to its new name.
                changed |= of_target - {path for path, _ in old}
    except GitError:
        return None
    return Change(sorted(changed), sorted(of_target)) if changed else None


def read_file(folder: Path, commit: str, path: str) -> bytes | None:
    """Read a file of a commit, or None if it has none. Links are followed only within the commit."""
    answer = run_git(folder, "cat-file", "--batch", "--follow-symlinks", stdin=f"{commit}:{path}\n".encode())
    header, _, content = answer.partition(b"\n")
    return content[:-1] if header.split()[1:2] == [b"blob"] else None


def _tree(folder: Path, commit: str) -> set[tuple[str, str]]:
    """Each path of a commit, with its mode and its content's id. A diff can be set to hide some."""
    found = set()
    for line in run_git(folder, "ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")[:-1]:
        about, _, path = line.decode(errors="surrogateescape").partition("\t")
        found.add((f"{path}/" if about.startswith(OPAQUE_MODES) else path, about))
    return found
