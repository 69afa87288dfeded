"""The race hunt on right code and on planted faults, many times over."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from holdpace_runners.checking.planted_races import PLANTED, Halves
from holdpace_runners.checking.race_hunt import WrongOutputs, examine
from holdpace_runners.checking.trials import Trials
from holdpace_runners.devices.base import Device
from holdpace_runners.executor.checker import find_race
from holdpace_runners.models.executor_benchmarks import gelu, layer_norm
from holdpace_runners.workload.base import Workload
from holdpace_runners.workload.lanes import Lanes
from holdpace_runners.workload.tolerance import TOLERANCES

# From a handful of values, where the copy is quicker than the launch, to a BERT layer's activations.
_SIZES = (8, 768, 6144, 61_440)


@dataclass(frozen=True)
class Subject:
    """A workload that the hunt is tried on. `make` takes its size."""

    name: str
    faulty: bool
    make: Callable[[int], Workload]
    graph: bool = False


@dataclass(frozen=True)
class Score:
    """How the hunt did on one subject.

    `alarms` counts the tries with wrong outputs; for a fault, only those put down to ordering.
    """

    subject: Subject
    tries: int
    alarms: int
    checker_objects: bool
    example: WrongOutputs | None

    @property
    def as_it_should_be(self) -> bool:
        faulty = self.subject.faulty
        return self.alarms == (self.tries if faulty else 0) and self.checker_objects == faulty


def subjects() -> list[Subject]:
    def planted(name: str, fixed: bool, size: int) -> Workload:
        return PLANTED[name](Halves(size), fixed)

    return [
        *(
            Subject(f"{name} parity, {'graph' if graph else 'direct'}", False, make, graph)
            for name, make in (("GELU", gelu), ("LayerNorm", layer_norm))
            for graph in (False, True)
        ),
        *(Subject(f"{name}, fixed", False, partial(planted, name, True)) for name in PLANTED),
        *(Subject(name, True, partial(planted, name, False)) for name in PLANTED),
    ]


def share_tries(
    chosen: Sequence[Subject], fault_tries: int, clean_tries: int
) -> Iterator[tuple[Subject, int]]:
    """Give each faulty subject `fault_tries`, and split `clean_tries` among the others."""
    clean = sum(not subject.faulty for subject in chosen)
    return ((subject, fault_tries if subject.faulty else -(-clean_tries // clean)) for subject in chosen)


def score(device: Device, subject: Subject, tries: int, tried: Callable[[], object] = lambda: None) -> Score:
    """Hunt for races in a subject many times.

    A try is one whole hunt, with new buffers and streams, its own seed, and the next size.
    """
    alarms, example, objects = 0, None, False
    for seed in range(tries):
        with ExitStack() as scope:
            lanes = Lanes(subject.make(_SIZES[seed % len(_SIZES)]), device, 1, scope, seed)
            lanes.start(graph=subject.graph)
            objects |= find_race(lanes.programs[0].schedule) is not None
            if finding := examine(Trials(lanes, seed, TOLERANCES["fp32"])):
                if finding.right_when_serialised or not subject.faulty:
                    alarms += 1
                example = finding
        tried()
    return Score(subject, tries, alarms, objects, example)
