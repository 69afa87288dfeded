"""One pair of launches: two fresh processes, alive together, that take turns on the device."""

import os
import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Literal

from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.samples import Sample, sample_of
from holdpace_runners.measuring.worker_client import Worker
from holdpace_runners.monitors import find_monitor
from holdpace_runners.monitors.conditions import conditions_of, watching
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.workload.lanes import Block

SideName = Literal["base", "head"]
_MOST_BLOCKS = 24
_FEWEST_BLOCKS = 4
# After the other side's turn, one untimed iteration refills the caches. A long iteration does not feel them.
_LEAD_IN_BELOW_SECONDS = 0.02


class SideError(Exception):
    def __init__(self, side: SideName, cause: CaseError) -> None:
        super().__init__(side, cause)
        self.side, self.cause = side, cause


def take_turns(cases: Mapping[SideName, SuiteCase], *, check: bool) -> dict[SideName, Sample]:
    """The first of `cases` goes first. Blocks run A B, B A, A B, so that a steady drift meets both alike."""
    order, first = list(cases), next(iter(cases.values()))
    device = str(first.params["device"])
    with ExitStack() as scope:
        workers: dict[SideName, Worker] = {}
        # How Python's strings hash changes its speed, so a pair shares that. The next pair gets another.
        shared = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(random.randrange(1, 2**32))}
        for side, case in cases.items():
            with _blaming(side):
                own = case.model_copy(update={"variables": shared | case.variables})
                workers[side] = scope.enter_context(Worker(own))

        @contextmanager
        def turn_of(side: SideName) -> Iterator[Worker]:
            # The other is stopped meanwhile, so that its threads cannot slow this one.
            with _blaming(side), workers[side].running():
                yield workers[side]

        # Both load at the same time; all that is timed happens one at a time.
        for side in order:
            with turn_of(side) as worker:
                worker.wait_until_loaded()
        ready, core = {}, None if device == "cpu" else _any_core()
        for side in order:
            with turn_of(side) as worker:
                ready[side] = worker.warm_up(core)

        slowest = max(each.seconds_each for each in ready.values())
        fewest = max(each.fewest_iterations for each in ready.values())
        iterations = fewest * max(1, round(first.seconds / _MOST_BLOCKS / slowest / fewest))
        rounds = min(max(int(first.seconds / (iterations * slowest) / 2) * 2, _FEWEST_BLOCKS), _MOST_BLOCKS)
        blocks: dict[SideName, list[Block]] = {side: [] for side in order}
        with watching(find_monitor(device)) as states:
            for number in range(rounds):
                for side in order if number % 2 == 0 else reversed(order):
                    with turn_of(side) as worker:
                        blocks[side].append(
                            worker.time_block(iterations, lead_in=slowest < _LEAD_IN_BELOW_SECONDS)
                        )
        conditions = conditions_of(states, [worker.process_id for worker in workers.values()])

        samples = {}
        for side in order:
            with turn_of(side) as worker:
                samples[side] = sample_of(ready[side], blocks[side], worker.peak_memory(), conditions)
                samples[side].remarks.extend(worker.check() if check else ())
                worker.close()
        return samples


@contextmanager
def _blaming(side: SideName) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise SideError(side, error) from error


def _any_core() -> int | None:
    """The core from which both sides launch their kernels. At random, as another runner may be here too."""
    return random.choice(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else None
