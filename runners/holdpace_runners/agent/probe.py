"""The device probe: copies bytes there and back. It is its own process, so the agent holds no context."""

import sys
from contextlib import ExitStack

import numpy as np

from holdpace.errors import HoldpaceError
from holdpace_runners.devices import open_device
from holdpace_runners.devices.base import DeviceError, View

_BYTES = 1 << 20


def probe(kind: str) -> None:
    device = open_device(kind)
    with ExitStack() as scope:
        sent, returned = (
            View(device.allocate_pinned(_BYTES, scope), (_BYTES,), np.dtype("u1")) for _ in range(2)
        )
        memory, stream = device.allocate(_BYTES, scope), device.create_stream(scope)
        sent.array()[:] = np.arange(_BYTES) % 251
        returned.array()[:] = 0
        device.submit(
            [
                device.copy(memory, sent.address, _BYTES, stream),
                device.copy(returned.address, memory, _BYTES, stream),
            ]
        )
        device.synchronize()
        if not np.array_equal(sent.array(), returned.array()):
            raise DeviceError("the bytes copied back from its memory differ from those copied to it")


if __name__ == "__main__":
    try:
        probe(sys.argv[1])
    except (HoldpaceError, DeviceError, MemoryError) as error:
        sys.exit(f"error: {error}")
