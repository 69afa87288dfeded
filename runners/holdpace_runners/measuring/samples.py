"""Samples: what one holds, when it is retaken, and how a case's samples become its measurement."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from holdpace.comparison.table import name_some
from holdpace.limits import Limits
from holdpace.patterns import matches_metric, printed_benchmark
from holdpace.schema import (
    EXIT_STATUS,
    PROFILED,
    UNMATCHED_GATE,
    Conditions,
    Failure,
    Measurement,
    Metric,
    Result,
)
from holdpace.statistics.robust import median
from holdpace.text import cut_middle, one_line
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.logs import keep_whole_log
from holdpace_runners.measuring.printed_benchmarks import (
    combine_failures,
    describe_failures,
    may_pick_a_failure,
)
from holdpace_runners.measuring.unmeasured import is_unmeasured
from holdpace_runners.outputs.values import Output
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.ineffective_keys import ineffective_key_notes
from holdpace_runners.suite.metrics import WALL_TIME
from holdpace_runners.suite.sharing import START_UP_METRICS
from holdpace_runners.worker.timed import Reading as Reading

NOT_CHECKED = "its output is not checked"
_MAX_RETAKES = 2


@dataclass(frozen=True)
class Sample:
    """What one process gave for one case: readings by metric, the device's state, and remarks.

    `notes` are remarks that change how its numbers are to be read, so a comparison repeats them.
    `failures` is None unless a command printed several benchmarks. Then it has those that failed, by name.
    """

    readings: dict[str, Reading]
    conditions: Conditions | None = None
    remarks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: dict[str, CaseError] | None = None
    # As many as the case's `outputs_wanted`, or fewer.
    outputs: list[Output] = field(default_factory=list)
    # The metrics that it could have had, if the suite named them.
    omitted: list[str] = field(default_factory=list)
    # The numbers in its output that were left out, and may be results.
    unread: dict[str, float] = field(default_factory=dict)

    def take_outputs(self, case: SuiteCase) -> list[Output]:
        """Remove the outputs, which may be large, and return them as they are to be compared."""
        folder = case.origin.checkout if case.origin else case.root
        outputs = [each.without_folder(folder) for each in self.outputs]
        self.outputs.clear()
        return outputs


class RetakePolicy:
    """Decides whether a case's new sample or pair is kept, or taken again as the device was disturbed.

    Only the device's own readings decide this, never the value that was measured. Once a disturbance has
    outlasted the retakes, later samples are kept as they come.
    """

    def __init__(self) -> None:
        self._retakes, self._gave_up = 0, False

    def accept(self, samples: Iterable[Sample]) -> bool:
        """Whether to keep the samples. If so, their conditions are told how many retakes they needed."""
        conditions = [sample.conditions for sample in samples if sample.conditions]
        if any(each.disturbed for each in conditions):
            if not self._gave_up and self._retakes < _MAX_RETAKES:
                self._retakes += 1
                return False
            self._gave_up = True
        for each in conditions:
            each.retaken = self._retakes
        self._retakes = 0
        return True


@dataclass
class CaseSamples:
    """The samples of one case, or of one side of it, so far. After a `failure` it gets no more."""

    case: SuiteCase
    gated_metrics: Sequence[str]
    failure: Measurement | None = None
    samples: list[Sample] = field(default_factory=list)

    def measurement(self) -> Measurement:
        """The failure, or else all samples by metric."""
        if self.failure:
            return self.failure
        errors, failures = [sample.failures or {} for sample in self.samples], []
        if any(sample.failures is not None for sample in self.samples):
            failures = combine_failures([sample.readings for sample in self.samples], errors)
        try:
            metrics = self._metrics(failures)
        except CaseError as error:
            return failed(error)
        conditions = [sample.conditions for sample in self.samples if sample.conditions]
        remarks = [remark for sample in self.samples for remark in (*sample.notes, *sample.remarks)]
        remarks += [f"measured while {each.disturbed}" for each in conditions if each.disturbed]
        remarks += [describe_failures(failures)] if failures else []
        ending = next((each[EXIT_STATUS] for each in errors if EXIT_STATUS in each), None)
        is_operator = any(metric.name == "device_time" for metric in metrics) and bool(
            self.case.definition.python
        )
        ineffective = ineffective_key_notes(
            self.case, has_reference=NOT_CHECKED not in remarks, is_operator=is_operator
        )
        message = "; ".join(dict.fromkeys([*remarks, *ineffective]))
        note = "; ".join(
            dict.fromkeys([*(note for sample in self.samples for note in sample.notes), *ineffective])
        )
        is_unchecked = NOT_CHECKED in remarks or self.case.definition.source in ("command", "server")
        return Measurement(
            metrics=metrics,
            failures=failures or None,
            omitted_metrics=self._omitted({metric.name for metric in metrics}) or None,
            unread=self._unread() or None,
            log=failed(ending).log if ending else None,
            output_checked=False if is_unchecked else None,
            message=message or None,
            conditions=conditions or None,
            note=note[:1000] or None,
        )

    def _omitted(self, kept: set[str]) -> list[str]:
        """What a rule outside the suite cannot guard. Start-up times need a process of the case's own."""
        in_worker = self.case.definition.source in ("model", "onnx", "python")
        names = START_UP_METRICS if in_worker else [WALL_TIME] if self.case.definition.command else []
        lacking = [name for name in names if not any(matches_metric(name, each) for each in kept)]
        return list(dict.fromkeys([*lacking, *(name for sample in self.samples for name in sample.omitted)]))

    def _unread(self) -> dict[str, float]:
        """The median of each unread number that every sample has. A row would be in all."""
        each = [sample.unread for sample in self.samples]
        names = (name for first in each[:1] for name in first if all(name in own for own in each))
        return {name: median([own[name] for own in each]) for name in names}

    def _metrics(self, failures: Sequence[Failure]) -> list[Metric]:
        gated, lost = self._gated_names(failures), {failure.name for failure in failures}
        required = {name for name in gated if printed_benchmark(name) not in lost}
        if any(PROFILED in sample.readings for sample in self.samples):
            # The mark must survive, also if only some of the samples needed the profiler.
            for sample in self.samples:
                sample.readings.setdefault(PROFILED, Reading(0, ""))
        metrics = []
        for name, first in _common_readings(self.samples, required).items():
            readings = [sample.readings[name] for sample in self.samples if name in sample.readings]
            metrics.append(
                Metric(
                    name=name,
                    unit=first.unit,
                    better=first.better,
                    gated=name in gated,
                    samples=[each.value for each in readings],
                    iterations=[each.blocks or [] for each in readings] if first.blocks else None,
                    rounding=first.rounding,
                )
            )
        if not metrics:
            raise CaseError("crash", "none of its benchmarks worked in every launch")
        return metrics

    def _gated_names(self, failures: Sequence[Failure]) -> set[str]:
        """The metrics that `gate` picks, or without one those that gate themselves, or else `rate`."""
        readings = {name: each for sample in self.samples for name, each in sample.readings.items()}
        readings.pop(PROFILED, None)
        if not self.gated_metrics:
            return {name for name, reading in readings.items() if reading.gated} or {"rate"}
        gated: set[str] = set()
        for pattern in self.gated_metrics:
            picked = [name for name in readings if matches_metric(pattern, name)]
            if not (picked or may_pick_a_failure(pattern, failures)):
                has = name_some(readings)
                raise CaseError(
                    "setup_error", f"{UNMATCHED_GATE}{pattern!r} matches none of the metrics, {has}"
                )
            gated.update(picked)
        return gated


def _common_readings(samples: Sequence[Sample], gated: set[str]) -> dict[str, Reading]:
    """The first sample's readings that all samples have. A gated one that comes and goes is a failure.

    Start-up times are kept anyway: only a sample that began its process has them.
    """
    signatures = [
        {(name, reading.unit, reading.better) for name, reading in sample.readings.items()}
        for sample in samples
    ]
    common = {name for name, _, _ in set.intersection(*signatures)}
    for sample in samples:
        for name in sample.readings:
            if name in gated and name not in common:
                raise CaseError("crash", f"only some of the samples have the metric {one_line(name)!r}")
    kept = {*common, *START_UP_METRICS}
    return {name: reading for name, reading in samples[0].readings.items() if name in kept}


def failed(error: CaseError) -> Measurement:
    """The measurement of a case that failed: its status, message and log, and never a number."""
    if error.log and error.status != "skipped":
        log = cut_middle(error.log, Limits.load().max_message_bytes)
        keep_whole_log(log, error.log)
        return Measurement(status=error.status, message=error.message, log=log)
    return Measurement(status=error.status, message=error.message)


def result_of(case: SuiteCase, head: Measurement, base: Measurement | None = None) -> Result:
    if base:
        _pair_start_up_times(base, head)
    result = Result(benchmark=case.benchmark, params=case.params, base=base, **dict(head))
    failure = head if head.failed else _ending_of(head)
    if failure and is_unmeasured(failure, case.origin.checkout if case.origin else case.root.resolve()):
        result.unmeasured = True
    return result


def _ending_of(side: Measurement) -> Measurement | None:
    """The failure of a command that printed several benchmarks first, and may not have reached others."""
    own = (each for each in side.failures or () if each.name == EXIT_STATUS)
    return next((Measurement(status=each.status, message=each.message, log=side.log) for each in own), None)


def _pair_start_up_times(*sides: Measurement) -> None:
    """Keep as many on each side: a case begins more processes on a side where its neighbour fails."""
    for name in START_UP_METRICS:
        metrics = [metric for side in sides for metric in side.metrics if metric.name == name]
        pairs = min((len(metric.samples) for metric in metrics), default=0)
        for metric in metrics:
            del metric.samples[pairs:]
