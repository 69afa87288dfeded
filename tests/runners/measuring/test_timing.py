"""Warming up, timing blocks on lanes, and making a sample of them."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest

from holdpace_runners.measuring.samplers.worker_process import sample_of
from holdpace_runners.models.executor_benchmarks import fork_join
from holdpace_runners.profiling.timeline import trace_lanes
from holdpace_runners.worker.loaded_case import WarmUpResult
from holdpace_runners.worker.warm_up import WarmUp
from holdpace_runners.workload.base import Workload, streamed_plan
from holdpace_runners.workload.lanes import Block, Lanes


def warmed(seconds_each, fewest=1):
    warm_up, blocks = WarmUp(block_seconds=0.1, budget_seconds=10, min_iterations=fewest), 0
    while not warm_up.finished:
        warm_up.add(warm_up.block_iterations * seconds_each(blocks))
        blocks += 1
    return warm_up, blocks


def test_warm_up_goes_on_until_the_speed_has_settled():
    settled, blocks = warmed(lambda block: 0.001 * max(1, 3 * 0.9**block))
    assert (settled.steady, settled.block_iterations) == (True, 100)
    assert 12 <= blocks <= 16
    assert warmed(lambda _: 1.0)[1] == 4


def test_warm_up_that_never_settles_ends_and_says_so():
    restless, _ = warmed(lambda block: 0.1 * 0.97**block)
    assert not restless.steady


def test_a_block_keeps_every_lane_equally_busy():
    assert warmed(lambda _: 0.003, fewest=12)[0].block_iterations == 36


def test_a_sample_keeps_its_quantities_apart():
    ready = WarmUpResult(
        items=8,
        unit="inferences/s",
        load_time=3,
        first_iteration=2,
        steady=False,
        block_iterations=2,
        min_iterations=1,
        seconds_each=1,
    )
    sample = sample_of(
        ready, [Block(1, [0.5, 0.5]), Block(2, [1, 1]), Block(8, [1, 7])], peak_memory=64, conditions=None
    )
    values = {name: reading.value for name, reading in sample.readings.items()}
    latencies = {"latency_p50": 1, "latency_p90": 4, "latency_p99": pytest.approx(6.7)}
    assert values == {"rate": 8, "first_iteration": 2, "load_time": 3, "peak_memory": 64, **latencies}
    assert sample.readings["rate"].blocks == [16, 8, 2]
    assert "warm-up" in sample.remarks[0]


def test_n_streams_keep_n_inferences_in_flight_on_their_own_threads_and_buffers(cpu):
    together, seen = threading.Barrier(3, timeout=30), []

    def bind(_, reads, writes):
        return lambda: seen.append(
            (together.wait(), threading.get_ident(), reads[0].address, writes[0].address)[1:]
        )

    example = [np.zeros(4, np.float32)]
    plan, inputs, outputs = streamed_plan(bind, example, example)
    workload = Workload(plan=plan, inputs=inputs, outputs=outputs, make_inputs=lambda _: example)
    with ExitStack() as scope:
        block = Lanes(workload, cpu, 3, scope).time_block(12)
        assert len(seen) == len(block.latencies) == 12, "a block ends only when its work has"
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [3, 3, 3]
    assert threading.get_ident() not in {thread for thread, *_ in seen}


@pytest.mark.parametrize(("graph", "tracks", "steps"), [(False, 8, 16), (True, 2, 1)])
def test_a_trace_has_every_step_on_its_stream_in_order(device, graph, tracks, steps):
    with ExitStack() as scope:
        lanes = Lanes(fork_join(kernels=2, spread=4), device, 2, scope)
        lanes.start(graph=graph)
        spans = trace_lanes(lanes)
    assert (len({span.track for span in spans}), len(spans)) == (tracks, steps * 2 * 3)
    for track in {span.track for span in spans}:
        times = [time for span in spans if span.track == track for time in (span.start, span.end)]
        assert 0 <= times[0] < times[-1]
        assert times == sorted(times)
