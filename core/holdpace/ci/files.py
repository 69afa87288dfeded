"""Where the runs of a file belong, when a CI job uploads it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from holdpace.ci.build import Build, fork_branch
from holdpace.ci.clone import Clone
from holdpace.ci.commit_lookup import locate, warn
from holdpace.errors import HoldpaceError
from holdpace.git import find_revision
from holdpace.run_metadata import MetadataOverride, RunOrigin, content_id, with_metadata
from holdpace.schema import Run, same_commit

# All that an untrusted file may say. It has no say in where it belongs, nor in the rules that judge it.
_MEASUREMENTS = ("testbed", "environment", "base_environment", "max_looks", "max_pairs", "results")


class JobFiles:
    """`named` is the commit that the user gave. Git is asked only when a run needs it."""

    def __init__(self, build: Build, folder: Path, named: str | None) -> None:
        self._build, self._folder, self._named = build.source or build, folder, named
        self._is_passed_on = build.source is not None

    @property
    def trusted(self) -> bool:
        return self._build.trusted

    @cached_property
    def position(self) -> RunOrigin | None:
        build, checkout = self._build, find_revision(self._folder)
        measured = None if self._is_passed_on or checkout is None else checkout.commit
        # Such an event checks out the target, so only the user can say that the head was measured.
        awaits_a_name = build.proposal and build.branch and measured in (None, build.commit)
        if awaits_a_name and build.proposal and self._named and same_commit(build.proposal.head, self._named):
            measured = build.proposal.head
        return locate(build, self._folder, measured, is_named=self._named is not None)

    @property
    def base_of_checkout(self) -> str | None:
        """None if the files were made of another checkout than this job's."""
        checkout = None if self._is_passed_on else find_revision(self._folder)
        position = self.position if checkout else None
        return (
            position.base
            if position and checkout and checkout.commit == (position.merge or position.commit)
            else None
        )

    def place(self, run: Run, flags: MetadataOverride) -> Run:
        if not self.trusted:
            return self._place_untrusted(run, flags)
        position = self.position
        if position is None or not self._is_of_the_job(run, position):
            return flags(run)
        if position.merge and run.commit and same_commit(run.commit, position.merge):
            # The tool read the test merge off the checkout. No page and no bot would find it there.
            run = with_metadata(run, commit=position.commit, branch=position.branch)
        if run.parents and run.branch:
            # Described by `holdpace run`, which may have uploaded it.
            return flags(with_metadata(run, pull_request=run.pull_request or position.pull_request))
        lacking = {name: value for name, value in self._fields.items() if not getattr(run, name)}
        if run.base_commit:
            lacking.pop("base_ancestors", None)
        placed = flags(with_metadata(run, **lacking))
        return with_metadata(placed, id=placed.id or content_id(placed))

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return self.position.fields(self._folder) if self.position else {}

    @staticmethod
    def _is_of_the_job(run: Run, position: RunOrigin) -> bool:
        own = run.commit
        return own is None or any(
            same_commit(own, each) for each in (position.commit, position.merge) if each
        )

    def _place_untrusted(self, run: Run, flags: MetadataOverride) -> Run:
        position = self.position
        if position is None:
            raise HoldpaceError("this job does not say which commit its files are of")
        if self._is_passed_on:
            self._refuse_a_commit_of_the_project(position)
            if run.base_commit:
                position = replace(position, base=self._checked_base(run.base_commit, position))
        if run.paired and not (
            run.base_commit and position.base and same_commit(run.base_commit, position.base)
        ):
            raise HoldpaceError("its pairs were not measured against the pull request's base")
        bare = Run.model_construct(**{name: getattr(run, name) for name in _MEASUREMENTS})
        # The base's run says which cases are required. Pairs are held against none, and need their own list.
        bare.cases = run.cases if run.paired else None
        placed = flags(with_metadata(bare, **position.fields(self._folder) | {"tags": None}))
        if self._is_passed_on and placed.pull_request is None and placed.branch and ":" not in placed.branch:
            placed.branch = fork_branch(None, placed.branch)
        return with_metadata(placed, id=placed.id or content_id(placed))

    def _refuse_a_commit_of_the_project(self, position: RunOrigin) -> None:
        """A fork can point its branch at one, and its numbers would become that commit's."""
        clone = Clone(self._folder)
        tip = clone.branch(self._build.default_branch)
        base = (
            clone.merge_base(position.commit, tip.commit) if tip and clone.commit(position.commit) else None
        )
        if base is None:
            raise HoldpaceError(
                f"git cannot say where {position.commit[:12]} left the default branch: "
                "check the repository out before uploading another job's files"
            )
        if base == position.commit:
            raise HoldpaceError(
                f"{base[:12]} is on the default branch, and an untrusted job may not speak for it"
            )

    def _checked_base(self, claimed: str, position: RunOrigin) -> str | None:
        """A test merge's base is on the target, and no older than the merge base."""
        clone, proposal = Clone(self._folder), self._build.proposal
        tip, base = clone.branch(proposal.target if proposal else None), clone.commit(claimed)
        if tip and base and position.base:
            is_on_the_target = clone.merge_base(base.commit, tip.commit) == base.commit
            if is_on_the_target and clone.merge_base(position.base, base.commit) == position.base:
                return base.commit
        warn(f"the file names the base {claimed[:12]}, which git does not confirm: the merge base is taken")
        return position.base
