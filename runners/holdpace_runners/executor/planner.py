"""From a plan to a schedule: a stream for each step, and only the waits that nothing else implies."""

from dataclasses import dataclass, field

import numpy as np

from holdpace_runners.executor.accesses import Accesses, Clock
from holdpace_runners.executor.plan import Plan, Step
from holdpace_runners.executor.reuse import share_scratch
from holdpace_runners.executor.schedule import Do, Instruction, Record, Schedule, Wait

# Every step follows the start of the launch, which lies on stream 0. That orders a launch after the one
# before it, and is what lets a graph capture the other streams.
_START = 1


@dataclass
class _Placed:
    step: Step | None
    stream: int
    clock: Clock
    waits: list[int] = field(default_factory=list)


def schedule_plan(plan: Plan, streams: int = 1) -> Schedule:
    """Spread a plan over at most `streams` streams. Pure: it needs no device."""
    if streams < 1:
        raise ValueError("a plan needs at least one stream")
    accesses = Accesses(plan.steps, streams)
    timeline = _Timeline(streams)
    lifetimes = []
    for step in plan.steps:
        for region in step.reads:
            if region.buffer.kind == "scratch" and not accesses.is_written(region):
                raise ValueError(
                    f"{step.name!r} reads scratch {region.buffer.name!r} before a step writes it"
                )
        needed = accesses.conflicts(step)
        stream = timeline.choose_stream(needed)
        number, before = timeline.place(step, stream, needed)
        accesses.add(step, stream, number)
        lifetimes.append((step, stream, number, before))
    timeline.place(None, 0, timeline.tails())
    return Schedule(timeline.instructions(), share_scratch(lifetimes, streams))


class _Timeline:
    def __init__(self, streams: int) -> None:
        self._placed = [_Placed(None, 0, np.zeros(streams, np.int32))]
        self._tails = [0] * streams
        self._loads = [0] * streams
        self.place(None, 0, self.tails())

    def tails(self) -> Clock:
        return np.array(self._tails, np.int32)

    def choose_stream(self, needed: Clock) -> int:
        """Carry on a chain; else take a stream that would hold nothing up; else the least loaded."""
        numbers = needed.tolist()
        chains = [stream for stream, tail in enumerate(self._tails) if tail and tail == numbers[stream]]
        if chains:
            return chains[0]
        known = np.maximum.reduce([self._placed[number].clock for number in (_START, *numbers)])
        free = [stream for stream, tail in enumerate(self._tails) if tail <= known[stream]]
        return free[0] if free else self._loads.index(min(self._loads))

    def place(self, step: Step | None, stream: int, needed: Clock) -> tuple[int, Clock]:
        """Returns the step's number, and all that is known to end before it starts."""
        number = len(self._placed)
        clock, waits = self._placed[self._tails[stream]].clock, []
        # Latest first: only a later step can imply an earlier one.
        for earlier in sorted({*needed.tolist(), min(_START, number - 1)}, reverse=True):
            if clock[self._placed[earlier].stream] < earlier:
                waits.append(earlier)
                clock = np.maximum(clock, self._placed[earlier].clock)
        after = clock.copy()
        after[stream] = self._tails[stream] = number
        self._loads[stream] += step is not None
        self._placed.append(_Placed(step, stream, after, waits))
        return number, clock

    def instructions(self) -> list[Instruction]:
        awaited = sorted({number for placed in self._placed for number in placed.waits})
        events = {number: event for event, number in enumerate(awaited)}
        instructions: list[Instruction] = []
        for number, placed in enumerate(self._placed):
            instructions += [Wait(events[earlier], placed.stream) for earlier in placed.waits]
            if placed.step:
                instructions.append(Do(placed.step, placed.stream))
            if number in events:
                instructions.append(Record(events[number], placed.stream))
        return instructions
