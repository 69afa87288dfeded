"""From launches to samples, and from samples to a result."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from holdpace.limits import Limits
from holdpace.schema import Conditions, Measurement, Metric
from holdpace.text import cut_middle
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.readings import CommandOutput, Reading, common_metrics
from holdpace_runners.measuring.worker_client import Worker
from holdpace_runners.monitors import find_monitor
from holdpace_runners.monitors.conditions import conditions_of, watching
from holdpace_runners.process.supervisor import Process
from holdpace_runners.profiling.timeline import Trace
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.import_check import own_imports_of_command
from holdpace_runners.worker.launch import Ready
from holdpace_runners.workload.lanes import Block

_FEWEST_BLOCKS = 3
_MOST_BLOCKS = 100


@dataclass(frozen=True)
class Sample:
    """What one launch gave, by metric, with anything that a reader should know about it."""

    readings: dict[str, Reading]
    conditions: Conditions | None = None
    remarks: list[str] = field(default_factory=list)


def take_sample(case: SuiteCase, *, check: bool, trace: Trace | None = None) -> Sample:
    """Tracing and checking come after the timing and the peak of memory, so they disturb neither."""
    if case.definition.command:
        if check and case.origin:
            with own_imports_of_command(case) as hook:
                return time_command(case, [hook])
        return time_command(case, [])
    with Worker(case) as worker:
        worker.wait_until_loaded()
        ready = worker.warm_up()
        blocks: list[Block] = []
        with watching(find_monitor(str(case.params["device"]))) as states:
            while len(blocks) < _FEWEST_BLOCKS or (
                len(blocks) < _MOST_BLOCKS and sum(block.seconds for block in blocks) < case.seconds
            ):
                blocks.append(worker.time_block(ready.block_iterations))
        sample = sample_of(ready, blocks, worker.peak_memory(), conditions_of(states, [worker.process_id]))
        if trace is not None:
            trace.add(case.label, worker.trace())
        if check:
            sample.remarks.extend(worker.check())
        return sample


def time_command(case: SuiteCase, more_folders: list[str]) -> Sample:
    variables = dict(case.variables)
    if folders := [*more_folders, *case.import_folders()]:
        folders.append(variables.get("PYTHONPATH", os.environ.get("PYTHONPATH", "")))
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    output = CommandOutput(case)
    with (
        watching(find_monitor(str(case.params["device"]))) as states,
        Process(
            case.command_line(), case.root, case.timeout, variables=variables, keep_bytes=output.wanted_bytes
        ) as process,
    ):
        if process.wait():
            raise process.failure()
        seconds = time.perf_counter() - process.started
    readings, remarks = output.read(process) if case.definition.format else ({}, [])
    return Sample(
        readings or {"wall_time": Reading(seconds, "s", gated=True)}, conditions_of(states, []), remarks
    )


def sample_of(
    ready: Ready, blocks: Sequence[Block], peak_memory: int | None, conditions: Conditions | None
) -> Sample:
    rates = [ready.items / block.seconds_each for block in blocks]
    latencies = [latency for block in blocks for latency in block.latencies]
    readings = {
        "rate": Reading(median(rates), ready.unit, "higher", rates),
        **{f"latency_p{p}": Reading(float(np.percentile(latencies, p)), "s") for p in (50, 90, 99)},
        "first_iteration": Reading(ready.first_iteration, "s"),
        "load_time": Reading(ready.load_time, "s"),
    }
    if peak_memory is not None:
        readings["peak_memory"] = Reading(peak_memory, "B")
    return Sample(
        readings,
        conditions,
        [] if ready.steady else ["still getting faster when the warm-up ran out of time"],
    )


def measurement_of(case: SuiteCase, samples: Sequence[Sample]) -> Measurement:
    gated = [] if case.definition.command else case.definition.gate
    if unmeasured := [name for name in gated if name not in samples[0].readings]:
        return failed(CaseError("setup_error", f"gate: this engine cannot measure {unmeasured[0]} here"))
    try:
        common = common_metrics([sample.readings for sample in samples])
    except CaseError as error:
        return failed(error)
    metrics = [
        Metric(
            name=name,
            unit=first.unit,
            better=first.better,
            gated=first.gated or name in gated,
            samples=[sample.readings[name].value for sample in samples],
            iterations=[sample.readings[name].blocks or [] for sample in samples] if first.blocks else None,
        )
        for name, first in common.items()
    ]
    remarks = dict.fromkeys(remark for sample in samples for remark in sample.remarks)
    conditions = [sample.conditions for sample in samples if sample.conditions]
    remarks |= {f"measured while {each.disturbed}": None for each in conditions if each.disturbed}
    return Measurement(metrics=metrics, message="; ".join(remarks) or None, conditions=conditions or None)


def failed(error: CaseError) -> Measurement:
    """A failure never carries a number."""
    log = cut_middle(error.log, Limits.load().max_message_bytes) if error.log else None
    return Measurement(
        status=error.status, message=error.message, log=None if error.status == "skipped" else log
    )
