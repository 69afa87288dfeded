"""A whole run: its results, and the commit, testbed and environment that they belong to."""

import hashlib
import json
from operator import attrgetter
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from holdpace.schema.cases import Case, LeftOut
from holdpace.schema.fields import (
    BoundedName,
    CommitId,
    Environment,
    Many,
    Moment,
    Name,
    Strict,
    first_repeat,
    is_unset,
    subject_of,
)
from holdpace.schema.results import (
    Result,
)
from holdpace.schema.rules import Rule


class Run(Strict):
    """The results of one commit on one testbed. A file may lack all but `results`."""

    id: Name | None = None
    commit: CommitId | None = None
    branch: Name | None = None
    testbed: Name | None = None
    pull_request: int | None = Field(None, ge=1, lt=2**31)
    base_commit: CommitId | None = None
    base_branch: Name | None = Field(
        default=None,
        exclude_if=is_unset,
        description="The branch that base_commit is on, such as the pull request's target.",
    )
    merge_commit: CommitId | None = Field(
        None, description="The test merge with base_commit that was measured in place of commit."
    )
    base_ancestors: list[CommitId] = Field(
        default_factory=list, max_length=1000, description="The ancestors of base_commit, nearest first."
    )
    parents: list[CommitId] = Field(default_factory=list)
    ancestors: list[CommitId] = Field(
        default_factory=list, max_length=1000, description="The ancestors of commit, nearest first."
    )
    tags: list[BoundedName] = Field(
        default_factory=list, max_length=100, description="The git tags of commit."
    )
    subject: Annotated[str, AfterValidator(subject_of)] | None = Field(
        default=None, exclude_if=is_unset, description="The first line of the commit's message."
    )
    committed_at: Moment | None = None
    measured_at: Moment | None = None
    environment: Environment = Field(default_factory=dict)
    base_environment: Environment | None = Field(
        None, description="The base's environment in a paired run, if it is not the head's."
    )
    max_looks: int = Field(1, ge=1, le=1000)
    max_pairs: int | None = Field(
        None, ge=1, le=1000, description="The most pairs that a row could have got."
    )
    rules: Many[Rule] = Field(default_factory=list, max_length=100)
    head_rules: Many[Rule] | None = Field(
        default=None,
        exclude_if=is_unset,
        max_length=100,
        description="In a paired run, where `rules` are the base's: the head's. Only their limits count.",
    )
    cases: Many[Case] | None = None
    left_out: Many[LeftOut] | None = Field(
        default=None, exclude_if=is_unset, description="Those of `cases` that were not due in this run."
    )
    cut_short: Literal["likely", "possibly"] | None = Field(
        default=None,
        exclude_if=is_unset,
        description="Its file stops early: likely if it has the start of its tool's output and not the end.",
    )
    results: Many[Result]

    @property
    def paired(self) -> bool:
        """Whether the run measured base and head in pairs."""
        return any(map(attrgetter("base"), self.results))

    @property
    def environment_key(self) -> str:
        """Text that is equal for runs with equal environments."""
        return json.dumps([self.environment, self.base_environment], sort_keys=True)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    def digest(self) -> bytes:
        """A hash of the content. Defaults are left out, so that a field added later changes nothing.

        So are the subject and what is noted of its file: a run that was stored without them is the same run.
        """
        content = self.model_dump(mode="json", exclude_defaults=True, exclude={"subject", "cut_short"})
        for result in content.get("results", ()):
            result.pop("unread", None)
            for metric in result.get("metrics", ()):
                for name in ("rounding", "cut_step", "cut_losses"):
                    metric.pop(name, None)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if twice := first_repeat(result.key for result in self.results):
            label = self.results[twice[0]].label
            raise ValueError(f"results[{twice[0]}] and results[{twice[1]}] are the same case, {label!r}")
        if self.paired and self.base_commit is None:
            raise ValueError("a paired run (one whose results have 'base') needs base_commit")
        return self


class UploadedRun(Run):
    """A run that says where it belongs, as the service requires."""

    id: Name
    commit: CommitId
    branch: Name
    testbed: Name
