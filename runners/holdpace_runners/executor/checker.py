"""Proving a schedule free of races, by happens-before over byte ranges."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from holdpace_runners.executor.accesses import Accesses, Clock
from holdpace_runners.executor.plan import Copy, Region, Step
from holdpace_runners.executor.schedule import (
    HOST,
    NULL,
    Do,
    Instruction,
    Record,
    Schedule,
    Wait,
    stream_name,
)

_HOST_EVENT = -1


@dataclass(frozen=True)
class Race:
    """Two steps that touch the same bytes, at least one writing, in no fixed order."""

    first: str
    second: str
    buffer: str
    description: str

    def __str__(self) -> str:
        return self.description


def find_race(schedule: Schedule) -> Race | None:
    """Find two steps that can race, by what each declares that it reads and writes.

    None proves that there are none. The proof covers a launch, the next one issued straight after it, and
    then the host, which waits for stream 0 only, reads the pinned outputs and writes the next inputs.
    """
    script = list(_script(schedule))
    streams = {stream: index for index, stream in enumerate([HOST, *schedule.streams])}
    steps = (instruction.step for _, instruction in script if isinstance(instruction, Do))
    accesses = Accesses(steps, len(streams), schedule.home)
    clocks = np.zeros((len(streams), len(streams)), np.int32)
    host = clocks[streams[HOST]]
    events: dict[int, Clock] = {}
    done: dict[int, tuple[int, Do]] = {}
    for number, (launch, instruction) in enumerate(script, start=1):
        stream = streams[instruction.stream]
        clock = clocks[stream]
        # What the host has waited for is over before anything that it issues later.
        np.maximum(clock, host, out=clock)
        if isinstance(instruction, Record):
            events[instruction.event] = clock.copy()
        elif isinstance(instruction, Wait):
            np.maximum(clock, events.get(instruction.event, 0), out=clock)
        else:
            needed = accesses.conflicts(instruction.step)
            if len(unordered := needed[needed > clock]):
                earlier_launch, earlier = done[int(unordered.max())]
                return _describe(schedule, earlier, instruction, launch > earlier_launch)
            clock[stream], done[number] = number, (launch, instruction)
            accesses.add(instruction.step, stream, number)
            if _blocks_host(instruction):
                np.maximum(host, clock, out=host)
    return None


def _script(schedule: Schedule) -> Iterator[tuple[int, Instruction]]:
    """The instructions of three launches and the host's turns between them, each with its launch's number."""
    steps = schedule.steps
    inputs = tuple(region for step in steps for region in step.reads if region.buffer.kind == "pinned")
    outputs = tuple(region for step in steps for region in step.writes if region.buffer.kind == "pinned")
    host_turn: list[Instruction] = [
        Record(_HOST_EVENT, 0),
        Wait(_HOST_EVENT, HOST),
        Do(Step("reading the outputs", outputs, ()), HOST),
        Do(Step("writing the next inputs", (), inputs), HOST),
    ]
    # The first launch is followed by the host's turn too: it has no earlier record to lean on.
    yield from ((1, instruction) for instruction in (*schedule.instructions, *host_turn))
    yield from ((2, instruction) for instruction in schedule.instructions)
    yield from ((3, instruction) for instruction in (*schedule.instructions, *host_turn))


def _blocks_host(do: Do) -> bool:
    # A plain copy from device to device returns at once; one to or from the host does not.
    regions = do.step.reads + do.step.writes
    return do.stream == NULL and isinstance(do.step, Copy) and any(r.buffer.kind == "pinned" for r in regions)


def _describe(schedule: Schedule, first: Do, second: Do, next_launch: bool) -> Race:
    def uses(step: Step) -> list[tuple[str, Region]]:
        return [("writes", region) for region in step.writes] + [("reads", region) for region in step.reads]

    verb, region, other_verb, other = next(
        (verb, region, other_verb, other)
        for verb, region in uses(first.step)
        for other_verb, other in uses(second.step)
        if "writes" in (verb, other_verb)
        and schedule.home(region.buffer) is schedule.home(other.buffer)
        and region.start < other.stop
        and other.start < region.stop
    )
    start, stop = max(region.start, other.start), min(region.stop, other.stop)
    reused = "" if other.buffer is region.buffer else f", reused as {other.buffer.name!r},"
    description = (
        f"{first.step.name!r} on {stream_name(first.stream)} {verb} bytes {start} to {stop} of "
        f"{region.buffer.name!r}, and {second.step.name!r} on {stream_name(second.stream)}"
        f"{' in the next launch' if next_launch else ''} {other_verb} them{reused} without waiting for it"
    )
    return Race(first.step.name, second.step.name, region.buffer.name, description)
