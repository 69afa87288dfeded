"""One job at a time on a device, and one at a time in a cache folder. The kernel frees a dead holder's."""

import fcntl
import itertools
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from holdpace.files import naming
from holdpace_runners.devices.base import DeviceInfo


def device_label(device: DeviceInfo) -> str:
    """By bus, because each agent's `CUDA_VISIBLE_DEVICES` may call another card the first."""
    return device.kind if device.pci_bus is None else f"{device.kind}-{device.pci_bus:02x}"


def lock_device(device: DeviceInfo, scope: ExitStack) -> int | None:
    """None if another agent has it, of whichever user or project."""
    return _lock(Path(tempfile.gettempdir(), f"holdpace-{device_label(device)}.lock"), scope)


def lock_free_folder(home: Path, scope: ExitStack) -> tuple[Path, int]:
    """The first that no other agent is working in."""
    for number in itertools.count():
        folder = home / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        if (lock := _lock(folder / "lock", scope)) is not None:
            return folder, lock
    raise AssertionError("the count is endless")


def _lock(file: Path, scope: ExitStack) -> int | None:
    with naming(file):
        # Linux refuses O_CREAT on another user's file in /tmp, even though it exists.
        try:
            handle = os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
            os.fchmod(handle, 0o644)
        except PermissionError:
            handle = os.open(file, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(handle)
            return None
    scope.callback(os.close, handle)
    return handle
