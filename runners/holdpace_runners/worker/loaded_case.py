"""A case inside its worker process: loaded, warmed up, timed and checked there."""

import gc
import os
import re
import resource
import sys
import time
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from holdpace.errors import needs_extra
from holdpace.params import Params, params_text
from holdpace_runners.checking.case_check import check_case, hunt_at_tiny_size
from holdpace_runners.devices import open_device
from holdpace_runners.executor.plan import Call
from holdpace_runners.failures import CaseError
from holdpace_runners.profiling.timeline import Span, trace_lanes
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.engines import ENGINES
from holdpace_runners.suite.models import MODELS
from holdpace_runners.worker.import_check import require_own_imports
from holdpace_runners.worker.warm_up import WarmUp
from holdpace_runners.workload.lanes import Block, Lanes

_BLOCKS_IN_A_SAMPLE = 10
_WARM_UP_BUDGET_IN_SAMPLES = 10
# Filling and draining the lanes costs about one iteration, which a block must dwarf.
_MIN_ROUNDS_OF_LANES = 4


@dataclass(frozen=True)
class WarmUpResult:
    """What is known of a case once it has warmed up. Times are in seconds."""

    items: float
    unit: str
    load_time: float
    first_iteration: float
    steady: bool
    block_iterations: int
    min_iterations: int
    seconds_each: float


class LoadedCase:
    """Loads a case when it is made. The parent calls the public methods, through `WorkerProcess`."""

    def __init__(self, case: SuiteCase) -> None:
        self._case, self._scope = case, ExitStack()
        self._device = open_device(str(case.params["device"]))
        engine = ENGINES[str(case.params["engine"])]
        # Imported before the clock starts: load time is the model's, not Python's. The modules are then
        # frozen, or every full collection would walk their million objects inside the timing.
        gc.disable()
        with needs_extra(engine.extra) if engine.extra else nullcontext():
            self._load = resolve_name(str(engine.load))
        if case.definition.model:
            with needs_extra("torch"):
                resolve_name(MODELS[case.definition.model].build)
        gc.freeze()
        gc.enable()
        if engine.prepare:
            resolve_name(engine.prepare)(case, self._device)
        self._lanes, self._load_time, self._first_iteration = self._open_lanes(case)

    def warm_up(self, core: int | None) -> WarmUpResult:
        """Run the case until its speed is steady.

        With `core`, this thread is pinned to it. The engine's own threads, made while loading, are not.
        """
        if core is not None:
            os.sched_setaffinity(0, {core})
        gc.collect()
        lanes, seconds = len(self._lanes.programs), self._case.seconds
        warm_up = WarmUp(
            block_seconds=seconds / _BLOCKS_IN_A_SAMPLE,
            budget_seconds=seconds * _WARM_UP_BUDGET_IN_SAMPLES,
            min_iterations=1 if lanes == 1 else lanes * _MIN_ROUNDS_OF_LANES,
        )
        while not warm_up.finished:
            block = self._lanes.time_block(warm_up.block_iterations)
            warm_up.add(block.seconds)
        require_own_imports(self._case)
        return WarmUpResult(
            items=float(self._lanes.workload.items),
            unit=self._lanes.workload.unit,
            load_time=self._load_time,
            first_iteration=self._first_iteration,
            steady=warm_up.steady,
            block_iterations=warm_up.block_iterations,
            min_iterations=warm_up.min_iterations,
            seconds_each=block.seconds_each,
        )

    def time_block(self, iterations: int, lead_in: bool) -> Block:
        """Time some iterations. With `lead_in`, each lane first runs one that is not timed."""
        if lead_in:
            self._lanes.time_block(len(self._lanes.programs))
        return self._lanes.time_block(iterations)

    def peak_memory(self) -> int | None:
        """The peak in bytes: on a GPU, the executor's buffers plus the engine's, or None if unknown."""
        if self._device.info.kind == "cpu":
            return _peak_resident_bytes()
        own = sum(program.device_bytes for program in self._lanes.programs)
        if engine_peak := self._lanes.workload.traits.peak_memory:
            return own + engine_peak()
        steps = self._lanes.programs[0].schedule.steps
        return None if any(isinstance(step, Call) for step in steps) else own

    def trace(self) -> list[Span]:
        return trace_lanes(self._lanes)

    def check(self) -> bool:
        """Check the outputs, and raise if they are wrong. Returns False if there is no reference."""
        if not self._case.definition.check or self._lanes.workload.reference is None:
            return False
        check_case(self._lanes, self._case)
        return True

    def hunt_at(self, sizes: Params) -> None:
        """Load the case again at other sizes, and hunt for races there. No other call may follow."""
        self._scope.close()
        del self._lanes
        gc.collect()
        resized = {"params": self._case.params | sizes, "written": self._case.written | sizes}
        lanes, *_ = self._open_lanes(self._case.model_copy(update=resized))
        hunt_at_tiny_size(lanes, self._case, params_text(sizes))

    def _open_lanes(self, case: SuiteCase) -> tuple[Lanes, float, float]:
        """Load a case. Returns its lanes, its load time and the time of its first iteration."""
        started = time.perf_counter()
        workload = self._load(case, self._device)
        graph = case.params["mode"] == "graph"
        if graph and workload.traits.no_graph:
            raise CaseError("skipped", workload.traits.no_graph)
        lanes = Lanes(workload, self._device, case.number("streams"), self._scope, case.seed)
        load_time = time.perf_counter() - started - (workload.traits.first_iteration or 0)
        first_iteration = lanes.start(graph=graph)
        return lanes, load_time, workload.traits.first_iteration or first_iteration


def _peak_resident_bytes() -> int:
    # On Linux, getrusage would report the parent's peak if that was higher.
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) << 10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10
