"""What every device must do. The GPU's half of each test skips without one."""

from contextlib import ExitStack

import numpy as np
import pytest

from holdpace.errors import HoldpaceError
from holdpace.failures import recognise
from holdpace_runners.devices import DEVICES, find_device, kernels
from holdpace_runners.devices.base import NULL_STREAM, DeviceError, Kernel, KernelCompileError, View
from holdpace_runners.devices.cpu_compiler import find_compiler
from tests.support.needs import lacking

ONE = (1, 1, 1)
FLOAT = np.dtype(np.float32)


@pytest.fixture
def scope():
    with ExitStack() as stack:
        yield stack


def pinned(device, scope, values):
    view = View(device.allocate_pinned(4 * len(values), scope), (len(values),), FLOAT)
    view.array()[:] = values
    return view


def stall(device, scope, stream, seconds):
    ticks = [np.int64(seconds * device.ticks_per_second)]
    return device.launch(device.function(kernels.STALL), ONE, ONE, ticks, stream, scope)


def add_one(device, scope, stream, view):
    return device.launch(device.function(kernels.ADD_ONE), ONE, (3, 1, 1), [view, np.int32(3)], stream, scope)


def test_two_streams_and_a_graph_of_them_compute_in_order(device, scope):
    main, side = device.create_stream(scope), device.create_stream(scope)
    uploaded, computed = device.create_event(scope), device.create_event(scope)
    host, data = pinned(device, scope, [1, 2, 3]), View(device.allocate(12, scope), (3,), FLOAT)
    operations = [
        stall(device, scope, main, 0.01),
        device.copy(data.address, host.address, 12, main),
        device.record(uploaded, main),
        device.wait(uploaded, side),
        stall(device, scope, side, 0.01),
        add_one(device, scope, side, data),
        device.record(computed, side),
        device.wait(computed, main),
        device.copy(host.address, data.address, 12, main),
    ]
    device.submit(operations)
    device.synchronize(main)
    assert host.array().tolist() == [2, 3, 4]

    replay = device.capture(operations, main, scope)
    device.synchronize()
    assert host.array().tolist() == [2, 3, 4], "capturing runs nothing"
    device.submit([replay, replay])
    device.synchronize(main)
    assert host.array().tolist() == [4, 5, 6]


def test_a_plain_copy_really_overtakes_a_stalled_stream(device, scope):
    stream, host = device.create_stream(scope), pinned(device, scope, [9, 9, 9])
    data = View(device.allocate(12, scope), (3,), FLOAT)
    read_back = device.copy(host.address, data.address, 12, NULL_STREAM)
    late = [stall(device, scope, stream, 0.5), add_one(device, scope, stream, data)]
    device.submit([device.fill(data.address, 0, 12, stream), late[1]])
    device.synchronize()

    device.submit([*late, read_back])
    assert host.array().tolist() == [1, 1, 1]
    device.synchronize()
    device.submit([read_back])
    assert host.array().tolist() == [2, 2, 2]


def test_events_time_the_work_between_them(device, scope):
    stream = device.create_stream(scope)
    start, end = (device.create_event(scope, timing=True) for _ in range(2))
    work = stall(device, scope, stream, 0.02)
    device.submit([device.record(start, stream), work, device.record(end, stream), device.wait_on_host(end)])
    assert device.seconds_between(start, end) > 0.015


def test_a_device_knows_its_last_cache_level(device):
    assert 1 << 18 <= device.info.cache_bytes <= 1 << 31


def test_an_impossible_allocation_reads_as_out_of_memory(device, scope):
    with pytest.raises((DeviceError, MemoryError)) as raised:
        device.allocate(1 << 60, scope)
    assert recognise(f"{raised.typename}: {raised.value}")[0] == "out_of_memory"
    assert device.allocate(16, scope)


def test_a_kernel_is_compiled_from_its_source_and_a_mistake_is_named(device, scope):
    if not find_compiler():
        lacking("a C++ compiler")
    source = 'extern "C" __global__ void step(float* x, float by) { x[blockIdx.y * 2 + threadIdx.x] *= by; }'
    stream, host = device.create_stream(scope), pinned(device, scope, [1, 2, 3, 4])
    function = device.function(Kernel("step", source))
    device.submit([device.launch(function, (1, 2, 1), (2, 1, 1), [host, np.float32(1.5)], stream, scope)])
    device.synchronize(stream)
    assert host.array().tolist() == [1.5, 3, 4.5, 6]

    with pytest.raises(KernelCompileError, match="undefined_factor"):
        device.function(Kernel("step", source.replace("*= by", "*= undefined_factor")))


def test_a_gpu_kernel_can_use_half_precision(gpu):
    include = "#include <cuda_fp16.h>\n" if gpu.info.kind == "cuda" else ""
    assert gpu.function(
        Kernel("narrow", include + 'extern "C" __global__ void narrow(__half* x) { *x = 1.f; }')
    )


def test_the_cpu_refuses_to_compile_threads_that_cooperate(cpu):
    if not find_compiler():
        lacking("a C++ compiler")
    with pytest.raises(KernelCompileError, match="on_cpu"):
        cpu.function(Kernel("layer_norm", kernels.LAYER_NORM.source))


def test_an_error_on_a_cpu_stream_reaches_the_host_when_it_waits(cpu, scope):
    stream = cpu.create_stream(scope)
    cpu.submit([cpu.call(lambda: 1 / 0, stream)])
    with pytest.raises(ZeroDivisionError):
        cpu.synchronize(stream)
    cpu.synchronize(stream)


@pytest.mark.parametrize("kind", DEVICES)
def test_a_device_that_is_asked_for_is_never_swapped(kind):
    try:
        found = find_device(kind).kind
    except HoldpaceError as error:
        found = str(error).partition(":")[0]
    assert found in (kind, f"no {kind} device")
