"""A gating rule, as a suite, a run and a project's settings give it."""

from pydantic import (
    Field,
)

from holdpace.schema.fields import BoundedName, Fraction, Limit, Name, Strict, is_unset


class Rule(Strict):
    """A gating rule: how to judge the cases that `match` picks. Sizes are fractions: 0.03 is 3%."""

    match: Name = "*"
    min_effect: Fraction | None = Field(None, description="A change smaller than this is not flagged.")
    threshold: Fraction | None = Field(None, description="Judge by this fixed threshold, not by noise.")
    gated: bool | None = Field(None, description="False shows the cases and lets them decide nothing.")
    block_unsure: bool | None = Field(
        None, description="Whether an unsure row keeps the verdict from pass. Default: if it is much worse."
    )
    sensitivity: Fraction | None = Field(
        default=None,
        exclude_if=is_unset,
        description="A row that could not have detected a change of this size keeps the verdict from pass.",
    )
    require_base: bool | None = Field(
        default=None,
        exclude_if=is_unset,
        description="False lets a row pass against an ancestor of a base that was not measured.",
    )
    metric: BoundedName | None = Field(
        default=None, exclude_if=is_unset, description="The rule holds only for the metrics that this picks."
    )
    at_most: Limit | None = Field(
        default=None, exclude_if=is_unset, description="A head above this, such as '200 ms', is regressed."
    )
    at_least: Limit | None = Field(
        default=None, exclude_if=is_unset, description="A head below this, such as '2 GB/s', is regressed."
    )

    @property
    def limits(self) -> dict[str, str | float]:
        """Its `at_most` and `at_least`, where they are given."""
        limits = {"at_most": self.at_most, "at_least": self.at_least}
        return {key: limit for key, limit in limits.items() if limit is not None}
