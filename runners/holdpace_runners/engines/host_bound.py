"""Telling when the time of a plain function on a GPU is mostly the host's."""

import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from holdpace_runners.devices.base import NULL_STREAM, Device, DeviceUnavailableError
from holdpace_runners.devices.kernels import STALL

_TRIES = 3
# A longer call is not held up by launches, and is not worth running again.
_LONGEST_CALL = 0.02
_STALL_MARGIN = 0.001
# Any kernel puts this much between two events.
_LEAST_WORK = 0.5e-6


def host_bound_remarks(work: Callable[[], object], device: Device) -> list[str]:
    """A remark if the device is idle for most of a call.

    It sees only the null stream, so it says nothing of a function that puts no work there.
    """
    whole = _until_finished(work, device)
    if whole > _LONGEST_CALL:
        return []
    whole = min(_until_finished(work, device) for _ in range(_TRIES))
    try:
        idle, busy = (_on_device(each, device, 2 * whole + _STALL_MARGIN) for each in (lambda: None, work))
    except DeviceUnavailableError:
        return []
    if not _LEAST_WORK < busy - idle < whole / 2:
        return []
    return [
        "its time is mostly the host's, so a slower kernel would hardly show: "
        "return a TorchOp to time it on the device (docs/kernels.md)"
    ]


def _until_finished(work: Callable[[], object], device: Device) -> float:
    started = time.perf_counter()
    work()
    device.synchronize()
    return time.perf_counter() - started


def _on_device(work: Callable[[], object], device: Device, stall: float) -> float:
    """The least time on the null stream of work that is queued behind a stall."""
    with ExitStack() as scope:
        start, end = (device.create_event(scope, timing=True) for _ in range(2))
        one, ticks = (1, 1, 1), [np.int64(stall * device.ticks_per_second)]
        hold = device.launch(device.function(STALL), one, one, ticks, NULL_STREAM, scope)
        times = []
        for _ in range(_TRIES):
            device.submit([hold, device.record(start, NULL_STREAM)])
            work()
            device.submit([device.record(end, NULL_STREAM)])
            device.synchronize()
            times.append(device.seconds_between(start, end))
        return min(times)
