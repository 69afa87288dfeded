"""Helpers to time alternatives in the same run, and to check a figure against its target."""

import argparse
import time
from collections.abc import Callable, Mapping
from statistics import median

from holdpace_runners.devices import open_device
from holdpace_runners.devices.base import Device


def device_from_arguments(description: str | None) -> Device:
    """Open the GPU that `--device` names, and print what it is."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cuda", "hip"], default="cuda")
    device = open_device(parser.parse_args().device)
    print(f"{device.info.kind}: {device.info.name}, driver {device.info.driver}, {device.info.runtime}")
    return device


def timed(work: Callable[[], object]) -> Callable[[], float]:
    """Wrap `work` in a function that does it and returns the seconds that it took."""

    def seconds() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return seconds


def take_turns(alternatives: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Return the median time of each alternative, after one round of warm-up.

    They take turns, so that a drifting machine affects all alike.
    """
    times: dict[str, list[float]] = {name: [] for name in alternatives}
    for _ in range(rounds + 1):
        for name, seconds in alternatives.items():
            times[name].append(seconds())
    return {name: median(taken[1:]) for name, taken in times.items()}


def meets(what: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> bool:
    """Print a figure beside its target, and return whether it meets it."""
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{what}: {value:.3g} (target: {target}) {'met' if met else 'MISSED'}")
    return met
