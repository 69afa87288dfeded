"""What came of measuring a case: its status, its metrics and their samples."""

import math
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from holdpace.causes import Explanation
from holdpace.schema.cases import Case
from holdpace.schema.fields import BoundedName, Many, Name, Printable, Strict, first_repeat, is_unset
from holdpace.units import base_unit

CutLoss = Literal["decimals", "digits", "suffix"]
Status = Literal[
    "ok",
    "wrong_output",
    "out_of_memory",
    "compile_error",
    "kernel_error",
    "crash",
    "timeout",
    "setup_error",
    "skipped",
]
Better = Literal["higher", "lower"]
# A metric that a case has only if its `device_time` comes from the profiler, and not from a graph.
PROFILED = "profiled"
# The metric that counts the requests which a server answered, where a load has a fixed number of them.
COMPLETED = "requests_completed"
# How the `definition` of a kernel starts if it comes from a profiler's list of dispatches.
DISPATCHES = "dispatches="
# How a failure's message starts if the case ran, and lacks a metric that its suite gates.
UNMATCHED_GATE = "gate: "
# How the message of a server's case starts if it has no figure, as it outran the load.
BOTTLENECK = "the load generator was the bottleneck"
# The name of the `Failure` of a command that printed benchmarks and then failed itself.
EXIT_STATUS = "exit status"
# The name of the failed result for a crash in a log, beside its other results.
SCRIPT = "script"
# How one of `omitted_metrics` starts if it is of each of a command's benchmarks.
OF_EACH_BENCHMARK = "*: "


def _failed(status: Status) -> Status:
    if status in ("ok", "skipped"):
        raise ValueError("must be the status of a failure")
    return status


class Metric(Strict):
    """One measured quantity of a case. A sample is the value from one process launch."""

    name: Name
    unit: Printable
    better: Better
    gated: bool = True
    samples: Many[float] = Field(min_length=1)
    iterations: Many[Many[float]] | None = None
    rounding: float | None = Field(
        default=None,
        exclude_if=is_unset,
        gt=0,
        le=1,
        description="The step of the last printed digit, as a share of the value: 0.5 for 0.002.",
    )
    cut_step: float | None = Field(
        default=None,
        exclude_if=is_unset,
        gt=0,
        le=1,
        description="As `rounding`, of a last sample that ended its file and so may have lost digits.",
    )
    cut_losses: list[CutLoss] = Field(
        default_factory=list,
        exclude_if=not_,
        max_length=3,
        description="What that sample may have lost. A `suffix` is an exponent or a unit.",
    )

    @model_validator(mode="after")
    def _in_base_units(self) -> Self:
        if self.iterations is not None and len(self.iterations) != len(self.samples):
            raise ValueError(
                f"iterations needs one list for each of the {len(self.samples)} samples, "
                f"and has {len(self.iterations)}"
            )
        self.unit, factor = base_unit(self.unit)
        if factor != 1:
            for values in (self.samples, *(self.iterations or ())):
                values[:] = [value * factor.numerator / factor.denominator for value in values]
                if not all(map(math.isfinite, values)):
                    raise ValueError(f"a value is too large to keep in {self.unit}")
        return self


class Conditions(Strict):
    """The device while one sample was timed: its lowest clock, its highest temperature, and so on."""

    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    temperature_c: float | None = None
    throttled: list[Name] = Field(default_factory=list, max_length=16)
    other_processes: int | None = None
    disturbed: Name | None = Field(None, description="Why the sample is suspect, though it was kept.")
    retaken: int = Field(0, description="How many disturbed samples were thrown away before this one.")


class Failure(Strict):
    """One of a command's several benchmarks, which failed while others worked."""

    name: Name = Field(description="What its metrics' names have before the last ': '.")
    status: Annotated[Status, AfterValidator(_failed)]
    message: str = Field(max_length=1000)
    always: bool = Field(True, description="False if only some launches failed it, or lacked it.")


class Fingerprint(Strict):
    """What tells one change of an output from another.

    Where the output repeats only roughly, `sums` stand for its fractions, and may move by `margin`.
    """

    digest: BoundedName
    sums: list[float] = Field(default_factory=list, max_length=64)
    margin: float = Field(0.0, ge=0)

    def covers(self, other: "Fingerprint") -> bool:
        """Whether the other is of the same change."""
        is_alike = self.digest == other.digest and len(self.sums) == len(other.sums)
        return is_alike and math.dist(self.sums, other.sums) <= self.margin


class OutputChange(Strict):
    """How the head's output differs from the base's."""

    message: BoundedName
    required: bool = Field(description="The suite asks for the same output, so the case is wrong_output.")
    fingerprint: Fingerprint


class Measurement(Strict):
    """What came of measuring one case on one revision."""

    status: Status = "ok"
    message: str | None = None
    log: str | None = None
    metrics: Many[Metric] = Field(default_factory=list)
    conditions: Many[Conditions] | None = None
    definition: BoundedName | None = Field(
        default=None,
        exclude_if=is_unset,
        description="Equal wherever the case's command, function and inputs are. A digest will do.",
    )
    failed_launches: int | None = Field(
        default=None, exclude_if=is_unset, ge=0, le=1_000_000, description="How many launches failed."
    )
    failures: Many[Failure] | None = Field(default=None, exclude_if=is_unset)
    unmeasured: bool | None = Field(
        default=None,
        exclude_if=is_unset,
        description="True if the failure may be the measurement's, and so does not pass as the base's too.",
    )
    output_checked: bool | None = Field(
        default=None, exclude_if=is_unset, description="False if nothing checked the case's output."
    )
    output_change: OutputChange | None = Field(
        default=None, exclude_if=is_unset, description="In pairs. The metrics count, whatever the status."
    )
    output_doubt: BoundedName | None = Field(
        default=None,
        exclude_if=is_unset,
        description="Why an output that must be the base's could not be compared with it.",
    )
    output_digest: BoundedName | None = Field(
        default=None,
        exclude_if=is_unset,
        description="Without pairs, of an output that repeats. A head that has another cannot pass.",
    )
    omitted_metrics: Many[BoundedName] | None = Field(
        default=None,
        exclude_if=is_unset,
        description="Those left out as the suite does not name them. `*: x` is x of each printed benchmark.",
    )
    unread: dict[BoundedName, float] | None = Field(
        default=None,
        exclude_if=is_unset,
        fail_fast=True,
        description="Its file's other numbers that may be results, by name. A pass needs them unchanged.",
    )
    note: BoundedName | None = Field(
        default=None, exclude_if=is_unset, description="A remark that the comparison repeats."
    )

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "skipped")

    @model_validator(mode="after")
    def _has_distinct_metrics(self) -> Self:
        if self.status == "ok" and not self.metrics:
            raise ValueError("a result with status 'ok' needs at least one metric")
        if twice := first_repeat(metric.name for metric in self.metrics):
            raise ValueError(f"metrics[{twice[0]}] and metrics[{twice[1]}] have the same name")
        return self


class Result(Measurement, Case):
    """One case within a run. In a paired run, `base` holds the same case on the base commit."""

    base: Measurement | None = None
    explanation: Explanation | None = Field(
        default=None, exclude_if=is_unset, description="Why the head is slower than the base."
    )

    @model_validator(mode="after")
    def _pairs_line_up(self) -> Self:
        if self.base and self.base.status == "ok" and (self.status == "ok" or self.output_change):
            counts = {metric.name: len(metric.samples) for metric in self.base.metrics}
            for metric in self.metrics:
                if counts.get(metric.name, len(metric.samples)) != len(metric.samples):
                    raise ValueError(f"base and head need the same number of samples of {metric.name!r}")
        return self
