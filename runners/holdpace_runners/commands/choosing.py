"""From a command's options to a device and cases."""

from pathlib import Path

from holdpace.reports.terminal import plain_console
from holdpace_runners.devices import find_device
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.suite.cases import SuiteCase, select
from holdpace_runners.suite.loading import LoadedSuite, load_suite


def choose_device(kind: str) -> DeviceInfo:
    console, reasons = plain_console(stderr=True), list[str]()
    info = find_device(kind, reasons.append)
    console.print(f"Device: {info.kind}, {info.name} ({info.architecture})")
    for reason in reasons if info.kind == "cpu" else ():
        console.print(f"  {reason}", style="dim")
    return info


def choose_cases(
    file: Path | None, device: DeviceInfo, only: list[str] | None, samples: int | None, seed: int
) -> tuple[LoadedSuite, list[SuiteCase]]:
    suite = load_suite(file, device.kind)
    for case in suite.cases:
        case.samples, case.seed = samples or case.samples, seed
    return suite, select(suite.cases, only or [])
