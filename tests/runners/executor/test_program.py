import gc
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

from holdpace_runners.executor.program import Program
from holdpace_runners.models.executor_benchmarks import fork_join
from tests.support.commands import REPOSITORY, measure, remarks

PREPARING = (
    "allocate",
    "allocate_pinned",
    "create_stream",
    "create_event",
    "compile",
    "launch",
    "copy",
    "capture",
)


@pytest.mark.parametrize("graph", [False, True])
def test_running_allocates_packs_and_retains_nothing(device, monkeypatch, graph):
    workload = fork_join(kernels=10, spread=4)
    with Program(workload.plan, device, streams=4) as program:
        if graph:
            program.capture()
        for name in PREPARING:
            monkeypatch.setattr(device, name, lambda *_, name=name, **__: pytest.fail(f"{name} at launch"))

        def held_after(runs):
            for _ in range(runs):
                program.run()
            device.synchronize()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        try:
            settled, later = held_after(20), held_after(1000)
        finally:
            tracemalloc.stop()
        # The smallest object is 16 bytes, so one kept a run would be 16,000.
        assert later - settled < 4000
        assert program.array(workload.outputs[0]).tolist() == [40] * 32


def test_on_a_gpu_each_operation_is_the_vendors_own_call_with_its_arguments_bound(gpu):
    with Program(fork_join(kernels=10, spread=4).plan, gpu, streams=4) as program:
        program.capture()
        calls = {operation.func.__name__ for operation in program._direct + program._operations}
    assert {name.removeprefix("cu").removeprefix("hip").removeprefix("Module") for name in calls} == {
        "LaunchKernel",
        "MemcpyAsync",
        "EventRecord",
        "StreamWaitEvent",
        "GraphLaunch",
    }


def test_closing_ends_the_streams_threads(cpu):
    before = set(threading.enumerate())
    with Program(fork_join(kernels=2, spread=4).plan, cpu, streams=4) as program:
        program.run()
        streams = set(threading.enumerate()) - before
    assert len(streams) == 4
    for thread in streams:
        thread.join(timeout=30)
        assert not thread.is_alive()


def test_the_host_cannot_reach_device_memory(cpu):
    plan = fork_join(kernels=1, spread=1).plan
    with Program(plan, cpu) as program, pytest.raises(ValueError, match="copy it to pinned memory"):
        program.array(plan.steps[0].writes[0])


def test_the_documented_example_runs_and_is_measured(tmp_path):
    folder = REPOSITORY / "examples/own_kernel"
    shown = subprocess.run([sys.executable, folder / "saxpy.py"], capture_output=True, text=True, check=True)
    assert shown.stdout == f"race: None\n{np.arange(1, 16, 2, np.float32).reshape(2, 4)}\n"

    files = {"saxpy.py": (folder / "saxpy.py").read_text()}
    run = measure(tmp_path, (folder / "holdpace.toml").read_text(), files=files)
    assert [(result["status"], remarks(result)) for result in run["results"]] == [("ok", [])] * 2
