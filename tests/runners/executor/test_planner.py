from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace_runners.devices.kernels import ADD_ONE, GELU, STALL
from holdpace_runners.executor.checker import find_race
from holdpace_runners.executor.plan import Plan
from holdpace_runners.executor.planner import schedule_plan
from holdpace_runners.executor.program import Program
from holdpace_runners.executor.schedule import Do, Record, Wait
from holdpace_runners.models.executor_benchmarks import fork_join, launch_elementwise
from tests.runners.executor.graphs import LENGTH, plans, serial_results, unordered_pairs

STREAMS = st.integers(1, 4)


def without(schedule, index):
    return replace(
        schedule, instructions=[*schedule.instructions[:index], *schedule.instructions[index + 1 :]]
    )


def waits(schedule):
    return [index for index, instruction in enumerate(schedule.instructions) if isinstance(instruction, Wait)]


@settings(max_examples=120)
@given(plans(), STREAMS, st.sets(st.integers(0, 17), max_size=3), st.booleans())
def test_random_graphs_give_the_serial_result(device, made, streams, stalled, graph):
    plan, source, result = made
    late = {plan.steps[index % len(plan.steps)] for index in stalled}
    inputs = np.random.default_rng(0).integers(2**32, size=(2, LENGTH), dtype=np.uint32)
    with Program(plan, device, streams=streams) as program:
        ticks, scope = [np.int64(0.001 * device.ticks_per_second)], program._scope

        def with_stalls(do, stream, operation):
            stall = device.launch(device.function(STALL), (1, 1, 1), (1, 1, 1), ticks, stream, scope)
            return [stall, operation] if do.step in late else [operation]

        operations = program.instrumented(with_stalls)
        operations = [device.capture(operations, program.streams[0], scope)] if graph else operations
        for values, expected in zip(inputs, serial_results(plan, source, result, inputs), strict=True):
            program.array(source)[:] = values
            device.submit(operations)
            program.wait()
            assert program.array(result).ravel().tolist() == expected


@settings(max_examples=300)
@given(plans(), STREAMS)
def test_the_checker_reports_exactly_the_removed_waits_that_were_needed(made, streams):
    schedule = schedule_plan(made[0], streams)
    assert not unordered_pairs(schedule)
    assert find_race(schedule) is None
    for damaged in (without(schedule, index) for index in waits(schedule)):
        race, pairs = find_race(damaged), unordered_pairs(damaged)
        assert (race is not None) == bool(pairs)
        if race and "the host" not in race.description:
            assert (race.first, race.second) in pairs


@settings(max_examples=300)
@given(plans(), STREAMS)
def test_no_wait_is_already_implied(made, streams):
    def ancestry(schedule):
        known, recorded, seen = {0: {"start"}}, {}, {}
        for instruction in schedule.instructions:
            here = known.setdefault(instruction.stream, set())
            if isinstance(instruction, Record):
                recorded[instruction.event] = set(here)
            elif isinstance(instruction, Wait):
                here |= recorded[instruction.event]
            else:
                here.add(instruction.step)
                seen[instruction.step] = set(here)
        return seen, known[0]

    schedule = schedule_plan(made[0], streams)
    order, at_the_end = ancestry(schedule)
    assert at_the_end == {"start", *made[0].steps}
    assert all("start" in ancestors for ancestors in order.values())
    for index in waits(schedule):
        assert ancestry(without(schedule, index)) != (order, at_the_end)


def test_independent_branches_get_a_stream_each_with_one_fork_and_one_join():
    schedule = schedule_plan(fork_join(kernels=5, spread=4).plan, 4)
    used = {}
    for do in schedule.instructions:
        if isinstance(do, Do) and do.step.name == "add_one":
            used.setdefault(do.step.writes[0].buffer.name, set()).add(do.stream)
    assert sorted(map(sorted, used.values())) == [[0], [1], [2], [3]]
    assert len(waits(schedule)) == 6


def chain_of_scratch(plan, length):
    previous = plan.buffer("start", 64)
    for number in range(length):
        following = plan.scratch(f"value {number}", 64)
        launch_elementwise(plan, GELU, following, previous)
        previous = following


@pytest.mark.parametrize(("streams", "blocks"), [(1, 2), (2, 4)])
def test_scratch_is_shared_along_a_stream_but_not_across_streams(streams, blocks):
    plan = Plan()
    chain_of_scratch(plan, 10)
    chain_of_scratch(plan, 10)
    schedule = schedule_plan(plan, streams)
    assert len({schedule.home(buffer) for buffer in plan.buffers if buffer.kind == "scratch"}) == blocks


def test_mistakes_in_a_plan_are_named():
    plan = Plan()
    x, y = plan.scratch("x", 8), plan.scratch("y", 8)
    with pytest.raises(ValueError, match="16 bytes do not fit 32"):
        plan.copy(y, x[:4])
    with pytest.raises(ValueError, match="overlap"):
        plan.copy(x[:4], x[2:6])
    with pytest.raises(TypeError, match=r"np\.int32"):
        plan.launch(ADD_ONE, x, 8, grid=1, block=8, writes=[x])
    with pytest.raises(ValueError, match="at least 1"):
        plan.buffer("empty", 0)
    plan.copy(x[:4], plan.pinned("half", 4))
    plan.copy(y, x)
    with pytest.raises(ValueError, match="reads scratch 'x' before a step writes it"):
        schedule_plan(plan)
