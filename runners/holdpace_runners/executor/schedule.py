"""A schedule: a plan's steps on streams, with the events that order them, in the host's order of issue.

Streams are numbered from 0. A launch starts and ends on stream 0, which is the one the host waits for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from holdpace_runners.executor.plan import Buffer, Step

# The planner uses neither. They describe other people's code, for the checker and the race hunt.
NULL = -1
HOST = -2


@dataclass(frozen=True)
class Do:
    """Run a step on a stream.

    A copy on the null stream is the plain `hipMemcpy`, for which the host waits.
    """

    step: Step
    stream: int


@dataclass(frozen=True)
class Record:
    """Record an event on a stream."""

    event: int
    stream: int


@dataclass(frozen=True)
class Wait:
    """Make a stream wait for an event."""

    event: int
    stream: int


Instruction = Do | Record | Wait


@dataclass(frozen=True)
class Schedule:
    instructions: Sequence[Instruction]
    # Buffers that live at the start of another buffer's memory.
    homes: Mapping[Buffer, Buffer] = field(default_factory=dict)

    def home(self, buffer: Buffer) -> Buffer:
        """The buffer whose memory this one uses: itself, unless it shares another's."""
        return self.homes.get(buffer, buffer)

    @property
    def steps(self) -> list[Step]:
        return [instruction.step for instruction in self.instructions if isinstance(instruction, Do)]

    @property
    def streams(self) -> list[int]:
        return sorted({0} | {instruction.stream for instruction in self.instructions} - {HOST})


def stream_name(stream: int) -> str:
    return {NULL: "the null stream", HOST: "the host"}.get(stream, f"stream {stream}")
