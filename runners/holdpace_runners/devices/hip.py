"""AMD cards, through hip-python."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from hip import hip, hiprtc

from holdpace_runners.devices.base import (
    NULL_STREAM,
    Argument,
    Device,
    DeviceError,
    DeviceInfo,
    DeviceUnavailableError,
    Dimensions,
    Event,
    Function,
    Kernel,
    KernelCompileError,
    Operation,
    Stream,
    capture_graph,
    check,
    pack_arguments,
)

try:
    from rocm.bindings._hip_helpers import HipModuleLaunchKernel_extra
    from rocm.bindings.util import types
except ImportError:  # Before hip-python 10.
    from hip._hip_helpers import HipModuleLaunchKernel_extra
    from hip._util import types

_KERNEL_DRIVER_VERSION = Path("/sys/module/amdgpu/version")


class HipDevice(Device):
    def __init__(self) -> None:
        super().__init__()
        self.info = self.describe()
        self.ticks_per_second = _properties().clockRate * 1e3
        check(hip.hipSetDevice(0))

    @staticmethod
    def describe() -> DeviceInfo:
        try:
            if not check(hip.hipGetDeviceCount()):
                raise DeviceError(hip.hipError_t.hipErrorNoDevice.name)
        except DeviceError as error:
            raise DeviceUnavailableError(f"no hip device: the runtime says {error}") from error
        except RuntimeError as error:
            raise DeviceUnavailableError(
                "no hip device: AMD's runtime (libamdhip64) cannot be loaded; is ROCM_PATH set?"
            ) from error
        properties, version = _properties(), check(hip.hipRuntimeGetVersion())
        return DeviceInfo(
            kind="hip",
            name=_text(properties.name),
            architecture=_text(properties.gcnArchName),
            driver=_driver_version(),
            runtime=f"HIP {version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}",
            processors=properties.multiProcessorCount,
            pci_bus=properties.pciBusID,
        )

    def allocate(self, nbytes: int, scope: ExitStack) -> int:
        address = int(check(hip.hipMalloc(nbytes)))
        scope.callback(hip.hipFree, address)
        return address

    def allocate_pinned(self, nbytes: int, scope: ExitStack) -> int:
        address = int(check(hip.hipHostMalloc(nbytes, 0)))
        scope.callback(hip.hipHostFree, address)
        return address

    def create_stream(self, scope: ExitStack) -> Stream:
        handle = check(hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking))
        scope.callback(hip.hipStreamDestroy, handle)
        return Stream(int(handle))

    def create_event(self, scope: ExitStack, *, timing: bool = False) -> Event:
        event = check(hip.hipEventCreateWithFlags(0 if timing else hip.hipEventDisableTiming))
        scope.callback(hip.hipEventDestroy, event)
        return event

    def compile(self, kernel: Kernel) -> Function:
        module = check(hip.hipModuleLoadData(compile_for(kernel, self.info.architecture)))
        return check(hip.hipModuleGetFunction(module, kernel.name.encode()))

    def launch(
        self,
        function: Function,
        grid: Dimensions,
        block: Dimensions,
        arguments: Sequence[Argument],
        stream: Stream,
        scope: ExitStack,
    ) -> Operation:
        # Given anything but their own wrappers, the bindings would make new ones at every launch.
        packed = types.ListOfPointer(pack_arguments(arguments, scope)), HipModuleLaunchKernel_extra(None)
        return partial(hip.hipModuleLaunchKernel, function, *grid, *block, 0, _handle(stream), *packed)

    def copy(self, target: int, source: int, nbytes: int, stream: Stream) -> Operation:
        what = types.Pointer(target), types.Pointer(source), nbytes, hip.hipMemcpyKind.hipMemcpyDefault
        if stream == NULL_STREAM:
            return partial(hip.hipMemcpy, *what)
        return partial(hip.hipMemcpyAsync, *what, _handle(stream))

    def fill(self, target: int, byte: int, nbytes: int, stream: Stream) -> Operation:
        return partial(hip.hipMemsetAsync, target, byte, nbytes, _handle(stream))

    def record(self, event: Event, stream: Stream) -> Operation:
        return partial(hip.hipEventRecord, event, _handle(stream))

    def wait(self, event: Event, stream: Stream) -> Operation:
        return partial(hip.hipStreamWaitEvent, _handle(stream), event, 0)

    def wait_on_host(self, event: Event) -> Operation:
        return partial(hip.hipEventSynchronize, event)

    def capture(self, operations: Sequence[Operation], stream: Stream, scope: ExitStack) -> Operation:
        handle = _handle(stream)
        check(hip.hipStreamBeginCapture(handle, hip.hipStreamCaptureMode.hipStreamCaptureModeThreadLocal))
        end = partial(hip.hipStreamEndCapture, handle)
        graph = capture_graph(partial(self.submit, operations), end, hip.hipGraphDestroy)
        scope.callback(hip.hipGraphDestroy, graph)
        runnable = check(hip.hipGraphInstantiateWithFlags(graph, 0))
        scope.callback(hip.hipGraphExecDestroy, runnable)
        return partial(hip.hipGraphLaunch, runnable, handle)

    def synchronize(self, stream: Stream | None = None) -> None:
        check(hip.hipDeviceSynchronize() if stream is None else hip.hipStreamSynchronize(stream.address))

    def seconds_between(self, start: Event, end: Event) -> float:
        return float(check(hip.hipEventElapsedTime(start, end))) / 1e3


def compile_for(kernel: Kernel, architecture: str) -> bytearray:
    """Compile a kernel to a code object.

    Needs hiprtc, and no card. hiprtc ends the process on an architecture that it does not know.
    """
    program = check(
        hiprtc.hiprtcCreateProgram(kernel.source.encode(), f"{kernel.name}.hip".encode(), 0, [], [])
    )
    try:
        options = [f"--offload-arch={architecture}".encode(), b"-O3"]
        if hiprtc.hiprtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(check(hiprtc.hiprtcGetProgramLogSize(program)) + 1)
            check(hiprtc.hiprtcGetProgramLog(program, log))
            raise KernelCompileError(_text(bytes(log)))
        code = bytearray(check(hiprtc.hiprtcGetCodeSize(program)))
        check(hiprtc.hiprtcGetCode(program, code))
        return code
    finally:
        hiprtc.hiprtcDestroyProgram(program.createRef())


def _handle(stream: Stream) -> object:
    # Converted once, here: from an int the bindings would make a new object at every launch.
    return hip.ihipStream_t.fromObj(stream.address)


def _properties() -> Any:
    try:
        return check(hip.hipGetDeviceProperties(0))
    except TypeError:  # Before hip-python 10, the caller brings the struct.
        properties = hip.hipDeviceProp_t()
        check(hip.hipGetDeviceProperties(properties, 0))
        return properties


def _driver_version() -> str:
    # The file exists for AMD's packaged driver, and not for the one that comes with Linux.
    if _KERNEL_DRIVER_VERSION.exists():
        return _KERNEL_DRIVER_VERSION.read_text().strip()
    return str(check(hip.hipDriverGetVersion()))


def _text(value: object) -> str:
    return value.partition(b"\0")[0].decode(errors="replace") if isinstance(value, bytes) else str(value)
