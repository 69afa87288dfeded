from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from holdpace_runners import TorchOp
from holdpace_runners.engines.pytorch import torch_device_of
from holdpace_runners.worker.timed_op import TimedOp
from tests.support.cases import cases_of


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Times and checks an operator as a worker does. By default it doubles 64 by 64 numbers."""

    def measure(device, function, make_inputs=None, suite="", dtype=torch.float32, blocks=3, **options):
        if device.info.kind == "cpu":
            monkeypatch.setattr(device, "info", replace(device.info, cache_bytes=1 << 16))
        place = torch_device_of(device)
        make_inputs = make_inputs or (lambda: (torch.randn(64, 64, device=place, dtype=dtype),))
        op = TorchOp(function, make_inputs, **{"reference": lambda x: x * 2} | options)
        suite = f"[[benchmark]]\nname = 'op'\npython = 'unused:here'\n{suite}"
        [case] = cases_of(tmp_path, suite, device.info.kind)
        with ExitStack() as scope:
            timed = TimedOp(op, case, device, scope)
            readings = timed.readings([timed.time_block(1) for _ in range(blocks)])
            checked = case.definition.check and timed.check()
            return SimpleNamespace(readings=readings, remarks=" ".join(timed.remarks()), checked=checked)

    return measure
