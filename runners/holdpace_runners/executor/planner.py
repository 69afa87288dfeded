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
class _Assigned:
    """A step on its stream.

    `clock` is all that has ended once it has, and `waits` the steps that it awaits.
    """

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
        number, before = timeline.append(step, stream, needed)
        accesses.add(step, stream, number)
        lifetimes.append((step, stream, number, before))
    timeline.append(None, 0, timeline.tails())
    return Schedule(timeline.instructions(), share_scratch(lifetimes, streams))


class _Timeline:
    """The steps assigned to streams so far, numbered in the order of issue."""

    def __init__(self, streams: int) -> None:
        self._assigned = [_Assigned(None, 0, np.zeros(streams, np.int32))]
        self._tails = [0] * streams
        self._loads = [0] * streams
        self.append(None, 0, self.tails())

    def tails(self) -> Clock:
        """The last step of each stream."""
        return np.array(self._tails, np.int32)

    def choose_stream(self, needed: Clock) -> int:
        """Pick a step's stream: the one that it continues, else one that it need not wait for, else the
        emptiest.
        """
        numbers = needed.tolist()
        chains = [stream for stream, tail in enumerate(self._tails) if tail and tail == numbers[stream]]
        if chains:
            return chains[0]
        known = np.maximum.reduce([self._assigned[number].clock for number in (_START, *numbers)])
        free = [stream for stream, tail in enumerate(self._tails) if tail <= known[stream]]
        return free[0] if free else self._loads.index(min(self._loads))

    def append(self, step: Step | None, stream: int, needed: Clock) -> tuple[int, Clock]:
        """Append a step to a stream. Returns its number, and all that is known to end before it starts."""
        number = len(self._assigned)
        clock, waits = self._assigned[self._tails[stream]].clock, []
        # Latest first: only a later step can imply an earlier one.
        for earlier in sorted({*needed.tolist(), min(_START, number - 1)}, reverse=True):
            if clock[self._assigned[earlier].stream] < earlier:
                waits.append(earlier)
                clock = np.maximum(clock, self._assigned[earlier].clock)
        after = clock.copy()
        after[stream] = self._tails[stream] = number
        if step is not None:
            self._loads[stream] += 1
        self._assigned.append(_Assigned(step, stream, after, waits))
        return number, clock

    def instructions(self) -> list[Instruction]:
        awaited = sorted({number for assigned in self._assigned for number in assigned.waits})
        events = {number: event for event, number in enumerate(awaited)}
        instructions: list[Instruction] = []
        for number, assigned in enumerate(self._assigned):
            instructions += [Wait(events[earlier], assigned.stream) for earlier in assigned.waits]
            if assigned.step:
                instructions.append(Do(assigned.step, assigned.stream))
            if number in events:
                instructions.append(Record(events[number], assigned.stream))
        return instructions
