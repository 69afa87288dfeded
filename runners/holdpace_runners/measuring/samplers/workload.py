"""The sampler for models, ONNX files and Python functions: each sample is one fresh worker process."""

from collections.abc import Mapping

from holdpace.schema import CaseKey
from holdpace_runners.measuring.samplers.base import Group, GroupSamples, Sampler, SideName, sample_each
from holdpace_runners.measuring.samplers.interleave import SideError, interleave
from holdpace_runners.measuring.samplers.worker_process import WorkerProcess, sample_of
from holdpace_runners.measuring.samples import Sample
from holdpace_runners.monitors import find_monitor
from holdpace_runners.monitors.conditions import conditions_of, watching
from holdpace_runners.profiling.timeline import Trace
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.workload.lanes import Block

_MIN_BLOCKS = 3
_MAX_BLOCKS = 100
# Two processes that load at the same time say nothing about how long one takes.
_START_UP_METRICS = {"load_time", "first_iteration"}


class WorkloadSampler(Sampler):
    """Times a case in blocks of iterations. A pair's sides are interleaved if both fit in memory."""

    def __init__(self) -> None:
        self._too_large_to_interleave: set[CaseKey] = set()

    def sample(self, group: Group, *, check: bool, trace: Trace | None = None) -> GroupSamples:
        return sample_each(group, lambda case: _sample(case, check, trace))

    def sample_interleaved(
        self, sides: Mapping[SideName, Group], *, check: bool
    ) -> dict[SideName, GroupSamples]:
        samples: dict[SideName, GroupSamples] = {side: {} for side in sides}
        for cases in zip(*sides.values(), strict=True):
            key = cases[0].key
            gates_start_up = any(_START_UP_METRICS.intersection(case.definition.gate) for case in cases)
            if gates_start_up or key in self._too_large_to_interleave:
                continue
            try:
                for side, sample in interleave(dict(zip(sides, cases, strict=True)), check=check).items():
                    samples[side][key] = sample
            except SideError as error:
                # Alone, the side may well fit.
                if error.cause.short_of_memory:
                    self._too_large_to_interleave.add(key)
                else:
                    samples[error.side][key] = error.cause
        return samples


def _sample(case: SuiteCase, check: bool, trace: Trace | None) -> Sample:
    with WorkerProcess(case) as worker:
        worker.wait_until_loaded()
        warmed_up = worker.warm_up()
        blocks: list[Block] = []
        with watching(find_monitor(str(case.params["device"]))) as states:
            while _needs_another_block(blocks, case.seconds):
                blocks.append(worker.time_block(warmed_up.block_iterations))
        conditions = conditions_of(states, [worker.process_id])
        sample = sample_of(warmed_up, blocks, worker.peak_memory(), conditions)
        # Tracing and checking come last, so that they affect neither the times nor the peak memory.
        if trace is not None:
            trace.add(case.label, worker.trace())
        if check:
            sample.remarks.extend(worker.check())
        return sample


def _needs_another_block(blocks: list[Block], seconds: float) -> bool:
    if len(blocks) < _MIN_BLOCKS:
        return True
    return len(blocks) < _MAX_BLOCKS and sum(block.seconds for block in blocks) < seconds
