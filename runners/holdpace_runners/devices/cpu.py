"""The CPU as a device. Each stream is a thread, so that a missing wait is a real race."""

import ctypes
import mmap
import os
import platform
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from holdpace_runners.devices.base import (
    NULL_STREAM,
    Argument,
    Device,
    DeviceInfo,
    Dimensions,
    Event,
    Function,
    Kernel,
    Operation,
    Stream,
    View,
    on_host,
    pack_arguments,
)
from holdpace_runners.devices.cpu_compiler import CompiledKernel

_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_USUAL_CACHE_BYTES = 32 << 20


class _Marker:
    """A point in a stream, which notes when the stream reached it."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.time = 0.0

    def __call__(self) -> None:
        self.time = time.perf_counter()
        self.reached.set()


class _Event:
    """An event of the CPU device.

    As on a GPU, a wait means the latest record before it, and no record means no wait.
    """

    def __init__(self) -> None:
        self.latest = _Marker()
        self.latest()


class CpuDevice(Device):
    """Runs streams as threads, and kernels as NumPy functions or compiled C++."""

    ticks_per_second = 1e9

    def __init__(self) -> None:
        super().__init__()
        self.info = self.describe()
        self._queues: dict[Stream, SimpleQueue[Callable[[], object] | None]] = {}
        self._errors: list[BaseException] = []

    @staticmethod
    def describe() -> DeviceInfo:
        name = platform.processor() or platform.machine()
        with suppress(OSError):
            found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
            name = found[1] if found else name
        return DeviceInfo(
            kind="cpu",
            name=name,
            architecture=platform.machine(),
            driver=f"{platform.system()} {platform.release()}",
            runtime=" ".join(platform.libc_ver()).strip() or platform.system(),
            processors=len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1,
            cache_bytes=_cache_bytes(),
        )

    def allocate(self, nbytes: int, scope: ExitStack) -> int:
        try:
            memory = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError) as error:
            raise MemoryError(f"cannot allocate {nbytes:,} bytes") from error
        scope.enter_context(memory)
        return ctypes.addressof(ctypes.c_byte.from_buffer(memory))

    def allocate_pinned(self, nbytes: int, scope: ExitStack) -> int:
        return self.allocate(nbytes, scope)

    def create_stream(self, scope: ExitStack) -> Stream:
        stream = Stream(max((known.address for known in self._queues), default=0) + 1)
        queue = self._queue(stream)
        scope.callback(self._queues.pop, stream)
        scope.callback(queue.put, None)
        return stream

    def create_event(self, scope: ExitStack, *, timing: bool = False) -> Event:
        return _Event()

    def compile(self, kernel: Kernel) -> Function:
        return kernel.on_cpu or CompiledKernel(kernel)

    def launch(
        self,
        function: Function,
        grid: Dimensions,
        block: Dimensions,
        arguments: Sequence[Argument],
        stream: Stream,
        scope: ExitStack,
    ) -> Operation:
        if isinstance(function, CompiledKernel):
            return self.call(function.bind(grid, block, pack_arguments(arguments, scope)), stream)
        values = [value.array() if isinstance(value, View) else value for value in arguments]
        return self.call(partial(function, *values), stream)

    def copy(self, target: int, source: int, nbytes: int, stream: Stream) -> Operation:
        operation = self.call(partial(ctypes.memmove, target, source, nbytes), stream)
        if stream != NULL_STREAM:
            return operation
        wait = on_host(partial(self.synchronize, stream))
        return on_host(partial(self.submit, [operation, wait]))

    def fill(self, target: int, byte: int, nbytes: int, stream: Stream) -> Operation:
        return self.call(partial(ctypes.memset, target, byte, nbytes), stream)

    def call(self, work: Callable[[], object], stream: Stream) -> Operation:
        """Queue an engine's work on the stream's thread, since on the CPU the call is the computation."""
        return on_host(partial(self._queue(stream).put, work))

    def record(self, event: Event, stream: Stream) -> Operation:
        return on_host(lambda: setattr(event, "latest", self._mark(stream)))

    def wait(self, event: Event, stream: Stream) -> Operation:
        queue = self._queue(stream)
        return on_host(lambda: queue.put(event.latest.reached.wait))

    def wait_on_host(self, event: Event) -> Operation:
        return on_host(lambda: self._wait_for([event.latest]))

    def capture(self, operations: Sequence[Operation], stream: Stream, scope: ExitStack) -> Operation:
        """A graph on the CPU is the fixed list of its operations."""
        return on_host(partial(self.submit, tuple(operations)))

    def synchronize(self, stream: Stream | None = None) -> None:
        self._wait_for([self._mark(each) for each in ([stream] if stream else list(self._queues))])

    def seconds_between(self, start: Event, end: Event) -> float:
        return float(end.latest.time - start.latest.time)

    def _mark(self, stream: Stream) -> _Marker:
        marker = _Marker()
        self._queue(stream).put(marker)
        return marker

    def _wait_for(self, markers: list[_Marker]) -> None:
        for marker in markers:
            marker.reached.wait()
        if self._errors:
            first, self._errors = self._errors[0], []
            raise first

    def _queue(self, stream: Stream) -> SimpleQueue[Callable[[], object] | None]:
        if stream not in self._queues:
            queue = self._queues[stream] = SimpleQueue()
            threading.Thread(
                target=self._serve, args=[queue], name=f"stream {stream.address}", daemon=True
            ).start()
        return self._queues[stream]

    def _serve(self, queue: SimpleQueue[Callable[[], object] | None]) -> None:
        for work in iter(queue.get, None):
            try:
                work()
            except BaseException as error:  # As on a GPU, the host hears of it when it next waits.
                self._errors.append(error)


def _cache_bytes() -> int:
    """The size of the largest cache, which Linux gives as text such as `32768K`."""
    sizes = (int(file.read_text().strip().removesuffix("K")) << 10 for file in _CACHES.glob("index*/size"))
    return max(sizes, default=0) or _USUAL_CACHE_BYTES
