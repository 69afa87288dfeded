"""What a run measures: a case is a benchmark with one combination of its params."""

from typing import Literal

from pydantic import (
    Field,
)

from holdpace.params import params_key, params_text
from holdpace.schema.fields import Name, ParamValue, Strict, is_unset

Event = Literal["pull_request", "push", "nightly"]
# The key of the suite that left a case out. `unknown_paths` is `paths` with a pattern that matches no file.
LeftOutFor = Literal["on", "testbeds", "paths", "unknown_paths", "ignore_paths"]
# A benchmark's name and its `params_key`.
CaseKey = tuple[str, str]


class Case(Strict):
    """A benchmark with one combination of its params."""

    benchmark: Name
    params: dict[Name, ParamValue] = Field(default_factory=dict)

    @property
    def key(self) -> CaseKey:
        """What identifies the case, whatever the order of its params."""
        return self.benchmark, params_key(self.params)

    @property
    def label(self) -> str:
        """The case as people read it, such as `bert batch=8`."""
        return f"{self.benchmark} {params_text(self.params)}".rstrip()


class LeftOut(Case):
    """A case of the suite that a run did not have to measure."""

    reason: LeftOutFor
    event: Event | None = Field(
        default=None, exclude_if=is_unset, description="With the reason `on`, what the run was for."
    )
