"""What the clocks need of a GPU: stalls, timing events, and capture that survives a failure."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch

from holdpace.garbage import collector_paused
from holdpace.statistics.robust import median
from holdpace_runners.devices.base import Device, Stream
from holdpace_runners.devices.kernels import STALL

SHORTEST_STALL = 0.0003
_STALL_GROWTH = 4
_CALIBRATION_KERNELS = 8
_CALIBRATION_ROUNDS = 7


class Gpu:
    """The one GPU of this process. Its stream and its events last as long as the process."""

    _opened: ClassVar[Self | None] = None

    def __init__(self, device: Device) -> None:
        self._device, self._scope = device, ExitStack()
        # Not one of torch's 32, which a function that makes a stream for each call would be handed in turn.
        self.stream = torch.cuda.ExternalStream(device.create_stream(self._scope).address)
        # The device's own events, because torch's write the caches back on AMD cards.
        self._start, self._end = (device.create_event(self._scope, timing=True) for _ in range(2))

    @classmethod
    def of(cls, device: Device) -> Self:
        cls._opened = cls._opened or cls(device)
        return cls._opened

    def stall(self, seconds: float) -> None:
        """Keep the current stream busy."""
        device, ticks = self._device, int(seconds * self._device.ticks_per_second)
        if device.info.kind == "cuda":
            # The same kernel, without the time that compiling it takes.
            torch.cuda._sleep(ticks)
            return
        with ExitStack() as scope:
            one, arguments = (1, 1, 1), [np.int64(ticks)]
            device.submit([device.launch(device.function(STALL), one, one, arguments, _current(), scope)])

    def time_behind_stall(
        self, work: Callable[[], object], stall: float, lead_in: Callable[[], object] = lambda: None
    ) -> tuple[float, bool]:
        """The seconds that `work` takes on the current stream, and whether the host stayed ahead.

        If it did, all was queued before the stall ended, and the time holds no launch gap.
        """
        device, stream = self._device, _current()
        self.stall(stall)
        stalled = torch.cuda.current_stream().record_event()
        lead_in()
        device.submit([device.record(self._start, stream)])
        work()
        device.submit([device.record(self._end, stream)])
        stayed_ahead = not stalled.query()
        torch.cuda.synchronize()
        return device.seconds_between(self._start, self._end), stayed_ahead

    def time_without_gaps(
        self,
        work: Callable[[], object],
        stall: float,
        longest_stall: float,
        lead_in: Callable[[], object] = lambda: None,
        reset: Callable[[], object] = lambda: None,
    ) -> tuple[float, float | None]:
        """Time `work` behind ever longer stalls. Returns its seconds, and the stall that was long enough."""
        while True:
            reset()
            seconds, stayed_ahead = self.time_behind_stall(work, stall, lead_in)
            if stayed_ahead or stall >= longest_stall:
                return seconds, stall if stayed_ahead else None
            stall = min(stall * _STALL_GROWTH, longest_stall)

    def capture(self, work: Callable[[], object]) -> torch.cuda.CUDAGraph:
        """Capture work as a graph. If that raises, the device can still be used."""
        graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
        torch.cuda.synchronize()
        # Not torch.cuda.graph, which empties the allocator's cache, and leaves its stream current on failure.
        # On ROCm, collecting an old graph waits for the device, which would break this capture.
        with torch.cuda.stream(self.stream), warnings.catch_warnings(action="ignore"), collector_paused():
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                work()
            except BaseException:
                with suppress(RuntimeError):
                    self._end_capture(graph, pool)
                raise
            self._end_capture(graph, pool)
        return graph

    @cached_property
    def replay_overhead(self) -> float:
        """The seconds that two events and the start of a graph add to the time of the graph's kernels."""
        counter = torch.empty(1, device="cuda").fill_(1)

        def seconds_of(kernels: int) -> float:
            graph = self.capture(lambda: [counter.fill_(1) for _ in range(kernels)])
            return median(
                self.time_without_gaps(graph.replay, SHORTEST_STALL, 0.01)[0]
                for _ in range(_CALIBRATION_ROUNDS)
            )

        return max(0.0, 2 * seconds_of(_CALIBRATION_KERNELS) - seconds_of(2 * _CALIBRATION_KERNELS))

    def _end_capture(self, graph: torch.cuda.CUDAGraph, pool: tuple[int, int]) -> None:
        try:
            graph.capture_end()
        except RuntimeError:
            # Torch gives up halfway, with its allocator and its random numbers still set for a capture.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
                torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
            # HIP can leave the old stream invalid for good. A whole capture resets the random numbers.
            self.stream = torch.cuda.ExternalStream(self._device.create_stream(self._scope).address)
            with torch.cuda.stream(self.stream):
                empty = torch.cuda.CUDAGraph()
                empty.capture_begin(capture_error_mode="thread_local")
                empty.capture_end()
            raise


def _current() -> Stream:
    return Stream(torch.cuda.current_stream().cuda_stream)
