"""Reading a card's clocks, temperature, throttling and processes. Nothing here ever changes a setting."""

from functools import cache
from pkgutil import resolve_name

from holdpace_runners.devices import find_device
from holdpace_runners.monitors.conditions import Monitor

_MONITORS = {
    "cuda": "holdpace_runners.monitors.nvml:open_monitor",
    "hip": "holdpace_runners.monitors.amdsmi:open_monitor",
}


@cache
def find_monitor(device: str) -> Monitor | None:
    """The function that reads a card's state.

    None where the vendor's library is absent or cannot see the card.
    """
    if device not in _MONITORS:
        return None
    try:
        opener = resolve_name(_MONITORS[device])
    except (ImportError, OSError, KeyError, AttributeError):  # amdsmi loads its library as it is imported.
        return None
    monitor: Monitor | None = opener(find_device(device).pci_address)
    return monitor
