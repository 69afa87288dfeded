"""The executor by itself: plans of built-in kernels and copies, with no framework."""

from pkgutil import resolve_name

from holdpace_runners.devices.base import Device
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.models import MODELS
from holdpace_runners.workload.base import Workload


def load(case: SuiteCase, device: Device) -> Workload:
    model = MODELS[str(case.definition.model)]
    workload: Workload = resolve_name(model.build)(**{name: case.params[name] for name in model.params})
    return workload
