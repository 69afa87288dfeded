"""One interleaved pair of a workload: two fresh workers, alive together, that take turns on the device."""

import os
import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.samplers.base import SideName
from holdpace_runners.measuring.samplers.worker_process import WorkerProcess, sample_of
from holdpace_runners.measuring.samples import Sample
from holdpace_runners.monitors import find_monitor
from holdpace_runners.monitors.conditions import conditions_of, watching
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.workload.lanes import Block

_MAX_BLOCKS = 24
_MIN_BLOCKS = 4
# After the other side's turn, one untimed iteration refills the caches. Longer iterations do not need it.
_LEAD_IN_BELOW_SECONDS = 0.02


class SideError(Exception):
    """The failure of one side, which ends the pair for both."""

    def __init__(self, side: SideName, cause: CaseError) -> None:
        super().__init__(side, cause)
        self.side, self.cause = side, cause


def interleave(cases: Mapping[SideName, SuiteCase], *, check: bool) -> dict[SideName, Sample]:
    """Take one sample of each side, in alternating blocks. The first of `cases` goes first.

    Blocks run A B, B A, A B, so that a steady drift affects both sides alike.
    """
    order, first = list(cases), next(iter(cases.values()))
    device = str(first.params["device"])
    with ExitStack() as scope:
        workers: dict[SideName, WorkerProcess] = {}
        # Python's speed depends on its hash seed, so both sides get the same one. The next pair gets another.
        shared = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(random.randrange(1, 2**32))}
        for side, case in cases.items():
            with _as_failure_of(side):
                seeded = case.model_copy(update={"variables": shared | case.variables})
                workers[side] = scope.enter_context(WorkerProcess(seeded))

        @contextmanager
        def turn_of(side: SideName) -> Iterator[WorkerProcess]:
            # The other side is stopped meanwhile, so that its threads cannot slow this one.
            with _as_failure_of(side), workers[side].running():
                yield workers[side]

        # Both load at the same time; all that is timed happens one at a time.
        for side in order:
            with turn_of(side) as worker:
                worker.wait_until_loaded()
        core = None if device == "cpu" else _random_core()
        warmed_up = {}
        for side in order:
            with turn_of(side) as worker:
                warmed_up[side] = worker.warm_up(core)

        slowest = max(each.seconds_each for each in warmed_up.values())
        min_iterations = max(each.min_iterations for each in warmed_up.values())
        rounds, iterations = _plan_blocks(first.seconds, slowest, min_iterations)
        lead_in = slowest < _LEAD_IN_BELOW_SECONDS
        blocks: dict[SideName, list[Block]] = {side: [] for side in order}
        with watching(find_monitor(device)) as states:
            for number in range(rounds):
                for side in order if number % 2 == 0 else reversed(order):
                    with turn_of(side) as worker:
                        blocks[side].append(worker.time_block(iterations, lead_in=lead_in))
        conditions = conditions_of(states, [worker.process_id for worker in workers.values()])

        samples = {}
        for side in order:
            with turn_of(side) as worker:
                samples[side] = sample_of(warmed_up[side], blocks[side], worker.peak_memory(), conditions)
                if check:
                    samples[side].remarks.extend(worker.check())
                worker.close()
        return samples


def _plan_blocks(seconds: float, iteration_seconds: float, min_iterations: int) -> tuple[int, int]:
    """How many blocks of how many iterations fill about `seconds`.

    The number of blocks is even, so that each side goes first equally often.
    """
    iterations = min_iterations * max(1, round(seconds / _MAX_BLOCKS / iteration_seconds / min_iterations))
    blocks = int(seconds / (iterations * iteration_seconds) / 2) * 2
    return min(max(blocks, _MIN_BLOCKS), _MAX_BLOCKS), iterations


@contextmanager
def _as_failure_of(side: SideName) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise SideError(side, error) from error


def _random_core() -> int | None:
    """The CPU core from which both sides launch kernels. It is random, as another runner may be here too."""
    return random.choice(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else None
