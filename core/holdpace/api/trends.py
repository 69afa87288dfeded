"""What the service says about a project's history."""

from typing import Literal

from pydantic import BaseModel, Field

from holdpace.params import Params


class Movement(BaseModel):
    """A step at `commit`, or a drift from `since` to `commit`."""

    kind: Literal["step", "drift"]
    benchmark: str
    params: Params
    testbed: str
    metric: str
    unit: str
    since: str = Field(description="For a step, the last measured commit before it.")
    commit: str
    before: float
    after: float
    change: float | None
    low: float | None = None
    high: float | None = None
    outcome: Literal["regressed", "improved"]
    environment_changed: bool = Field(description="Whether the environment differs between the two commits.")


class Changes(BaseModel):
    series: int = Field(description="How many gated series were searched.")
    too_short: int = Field(description="How many of them have too few points in the span to show drift.")
    changes: list[Movement]


class RuleScore(BaseModel):
    """Each figure is a share from 0 to 1, or null where nothing could be replayed."""

    false_tables: float | None
    false_rows: float | None
    caught: dict[str, float | None] = Field(description="By the size of the slowdown, as in '5%'.")


class TestbedBacktest(BaseModel):
    testbed: str
    series: int
    tables: int
    rows: int
    left_out: int = Field(description="Rows that lie at a real change.")
    points_needed: int
    learned: RuleScore
    fixed: RuleScore


class Backtests(BaseModel):
    max_looks: int
    testbeds: list[TestbedBacktest]
