"""Measuring on GPUs and CPUs.

The names in `__all__` are the public Python interface. The modules behind them may move.
"""

from typing import TYPE_CHECKING

from holdpace.lazy import lazy_names

if TYPE_CHECKING:
    from holdpace_runners.devices import open_device
    from holdpace_runners.devices.base import Kernel
    from holdpace_runners.executor.checker import find_race
    from holdpace_runners.executor.plan import Plan
    from holdpace_runners.executor.program import Program
    from holdpace_runners.models.torch_model import TorchModel
    from holdpace_runners.ops.torch_op import TorchOp
    from holdpace_runners.workload.base import Workload

__all__ = ["Kernel", "Plan", "Program", "TorchModel", "TorchOp", "Workload", "find_race", "open_device"]

__getattr__ = lazy_names(
    __name__,
    Kernel="devices.base",
    Plan="executor.plan",
    Program="executor.program",
    TorchModel="models.torch_model",
    TorchOp="ops.torch_op",
    Workload="workload.base",
    find_race="executor.checker",
    open_device="devices",
)
