"""AMD cards, through the amdsmi package that comes with ROCm. A field that a card lacks reads "N/A"."""

from collections.abc import Callable
from functools import partial
from typing import Any

import amdsmi

from holdpace_runners.monitors.conditions import POWER_LIMIT, CardState, Monitor

_VIOLATIONS = {
    "active_ppt_pwr": POWER_LIMIT,
    "active_prochot_thrm": "heat",
    "active_socket_thrm": "heat",
    "active_vr_thrm": "heat",
    "active_hbm_thrm": "heat",
}


def open_monitor(pci_bus: int) -> Monitor | None:
    try:
        amdsmi.amdsmi_init()
        cards = amdsmi.amdsmi_get_processor_handles()
        # An address reads domain:bus:device.function, in hex.
        matching = [
            card for card in cards if int(amdsmi.amdsmi_get_gpu_device_bdf(card).split(":")[1], 16) == pci_bus
        ]
    except amdsmi.AmdSmiException:
        return None
    return partial(_read, matching[0]) if len(matching) == 1 else None


def _read(card: object) -> CardState:
    def ask(question: Callable[..., Any], *arguments: object) -> Any:
        try:
            return question(card, *arguments)
        except amdsmi.AmdSmiException:
            return None

    def clock(kind: object) -> float | None:
        return _number((ask(amdsmi.amdsmi_get_clock_info, kind) or {}).get("clk"))

    if violations := ask(amdsmi.amdsmi_get_violation_status):
        throttled = [name for field, name in _VIOLATIONS.items() if _number(violations.get(field))]
    else:
        # Cards before the MI300 say only that something holds them back, which is mostly their power limit.
        status = (ask(amdsmi.amdsmi_get_gpu_metrics_info) or {}).get("throttle_status")
        throttled = [POWER_LIMIT] if _number(status) else []
    hottest = amdsmi.AmdSmiTemperatureType.HOTSPOT, amdsmi.AmdSmiTemperatureMetric.CURRENT
    processes = ask(amdsmi.amdsmi_get_gpu_process_list)
    return CardState(
        clock_mhz=clock(amdsmi.AmdSmiClkType.GFX),
        memory_clock_mhz=clock(amdsmi.AmdSmiClkType.MEM),
        temperature_c=_number(ask(amdsmi.amdsmi_get_temp_metric, *hottest)),
        throttled=throttled,
        # The list also has processes that only opened the driver, such as this one. They hold no memory.
        process_ids=None
        if processes is None
        else [each["pid"] for each in processes if _number(each["mem"])],
    )


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) else None
