"""The race hunt: stalling each stream in turn, since a missing wait almost never shows by itself."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from holdpace_runners.checking.trials import Launcher, Tally, Trials
from holdpace_runners.devices.base import NULL_STREAM, Operation, Stream, on_host
from holdpace_runners.devices.kernels import STALL
from holdpace_runners.executor.plan import Call
from holdpace_runners.executor.program import Instrument
from holdpace_runners.executor.schedule import Do, Schedule, stream_name
from holdpace_runners.workload.lanes import Lanes

# A stall must outlast the work of the other streams, and on the CPU the scheduler's time slice too.
_STALL_IN_ITERATIONS = 2
_SHORTEST_STALL = {"cpu": 0.004, "gpu": 0.0005}
_LONGEST_STALL = 0.1
_MOST_STALLS_A_LAUNCH = 16
_ROUNDS = 2


@dataclass(frozen=True)
class WrongOutputs:
    """Wrong outputs, and when they appeared.

    `stalled` names what was held back when the outputs were wrong; None if nothing was.
    """

    stalled: str | None
    tally: Tally
    right_when_serialised: bool


def examine(trials: Trials, *, stalls: bool = True) -> WrongOutputs | None:
    """Check the outputs as they are timed, and with each stream stalled in turn. None if all are right."""
    with ExitStack() as scope:
        stalled, tally = None, trials.run()
        if stalls and tally.right:
            for name, launch in _stalled_launches(trials.lanes, scope):
                stalled, tally = name, trials.run(_ROUNDS, launch)
                if not tally.right:
                    break
        if tally.right:
            return None
        serialised = trials.run(launch=_launcher(trials.lanes, partial(_serialise, trials.lanes), None))
        return WrongOutputs(stalled, tally, serialised.right)


def _stalled_launches(lanes: Lanes, scope: ExitStack) -> Iterator[tuple[str, Launcher]]:
    """A way to launch the workload for each stream that can be stalled, with that stream's name."""
    device, schedule = lanes.device, lanes.programs[0].schedule
    on_cpu = device.info.kind == "cpu"
    iteration = lanes.time_block(1).seconds
    seconds = min(
        max(_STALL_IN_ITERATIONS * iteration, _SHORTEST_STALL["cpu" if on_cpu else "gpu"]), _LONGEST_STALL
    )
    ticks, one = [np.int64(seconds * device.ticks_per_second)], (1, 1, 1)

    # Compiled now: loading a module is not allowed while a graph is captured.
    function = device.function(STALL)

    def stall(stream: Stream) -> Operation:
        return device.launch(function, one, one, ticks, stream, scope)

    def before(sites: set[Do], do: Do, stream: Stream, operation: Operation) -> list[Operation]:
        return [stall(stream), operation] if do in sites else [operation]

    def null_before_calls(do: Do, _: Stream, operation: Operation) -> list[Operation]:
        return [stall(NULL_STREAM), operation] if isinstance(do.step, Call) else [operation]

    def within_engine(do: Do, stream: Stream, operation: Operation) -> list[Operation]:
        switches: list[Stream] = []

        def on_switch(current: Stream) -> None:
            if current not in switches[-1:]:
                switches.append(current)
                if current != stream and len(switches) <= 2 * _MOST_STALLS_A_LAUNCH:
                    device.submit([stall(current)])

        return [on_host(switches.clear), _watched(lanes, do, operation, on_switch)]

    graph_scope = scope if lanes.is_graph else None
    for number in schedule.streams:
        yield (
            stream_name(number),
            _launcher(lanes, partial(before, _stall_sites(schedule, number)), graph_scope),
        )
    if lanes.workload.traits.watch_streams:
        yield "the engine's own streams", _launcher(lanes, within_engine, graph_scope)
    if not (on_cpu or lanes.is_graph) and any(isinstance(step, Call) for step in schedule.steps):
        yield "the null stream", _launcher(lanes, null_before_calls, None)


def _stall_sites(schedule: Schedule, stream: int) -> set[Do]:
    """The steps to stall: all of a short stream's, and on a long one those that follow a wait or a record."""
    own = [instruction for instruction in schedule.instructions if instruction.stream == stream]
    sites = [instruction for instruction in own if isinstance(instruction, Do)]
    if len(sites) > _MOST_STALLS_A_LAUNCH:
        pairs = zip([None, *own], own, strict=False)
        sites = [do for previous, do in pairs if isinstance(do, Do) and not isinstance(previous, Do)]
    return set(sites[:: max(1, -(-len(sites) // _MOST_STALLS_A_LAUNCH))])


def _serialise(lanes: Lanes, do: Do, _: Stream, operation: Operation) -> list[Operation]:
    wait = lanes.device.synchronize
    return [_watched(lanes, do, operation, lambda _: wait()), on_host(wait)]


def _watched(lanes: Lanes, do: Do, operation: Operation, before: Callable[[Stream], None]) -> Operation:
    watch = lanes.workload.traits.watch_streams
    if watch is None or not isinstance(do.step, Call):
        return operation

    def under_watch() -> None:
        with watch(before):
            lanes.device.submit([operation])

    return on_host(under_watch)


def _launcher(lanes: Lanes, instrument: Instrument, graph_scope: ExitStack | None) -> Launcher:
    """Prepare launches with each step passed through `instrument`.

    With a scope to own them, the instrumented launches are captured as graphs.
    """
    launches = {program: program.instrumented(instrument) for program in lanes.programs}
    for program, operations in launches.items():
        if graph_scope:
            operations[:] = [lanes.device.capture(operations, program.streams[0], graph_scope)]
    return lambda program: lanes.device.submit(launches[program])
