"""The margin that each tolerance leaves: a correct model's error, beside the error of a stale input."""

import argparse
import gc
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from holdpace_runners.checking.case_check import tolerance_of
from holdpace_runners.checking.trials import Trials
from holdpace_runners.devices import open_device
from holdpace_runners.devices.base import Device
from holdpace_runners.engines import pytorch
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.loader import load_suite
from holdpace_runners.suite.models import MODELS
from holdpace_runners.workload.base import Workload
from holdpace_runners.workload.lanes import Lanes
from holdpace_runners.workload.tolerance import worst_deviation


def report(case: SuiteCase, device: Device) -> None:
    """Print one case's error, its tolerance, the error of a stale input, and how long the check took."""
    workload = pytorch.load(case, device)
    assert isinstance(workload, Workload)
    tolerance = tolerance_of(case, workload)
    assert workload.reference
    with ExitStack() as scope:
        lanes = Lanes(workload, device, 1, scope)
        lanes.start(graph=case.params["mode"] == "graph")
        started = time.perf_counter()
        error = Trials(lanes, 0, tolerance).run().worst.error
        seconds = time.perf_counter() - started
    one, other = (workload.reference(*workload.fresh_inputs(np.random.default_rng(seed))) for seed in (1, 2))
    name = f"{case.benchmark} {case.params.get('phase', '')} {case.params['dtype']}"
    stale = worst_deviation(one, other).error
    print(f"{name:32}{error:10.2g}{tolerance:11.2g}{stale:8.2g}{seconds:9.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[name for name in MODELS if MODELS[name].kind != "plan"])
    device = open_device()
    mode, batch = ("eager", 1) if device.info.kind == "cpu" else ("graph", 8)
    params = f'params = {{ dtype = ["fp32", "fp16", "bf16"], mode = "{mode}", batch = {batch} }}'
    print(f"{device.info.name:32}{'error':>10}{'tolerance':>11}{'stale':>8}{'check s':>9}")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "holdpace.toml")
        for model in parser.parse_args().models:
            file.write_text(f'[[benchmark]]\nname = "{model}"\nmodel = "{model}"\n{params}')
            for case in load_suite(file, device.info.kind).cases:
                report(case, device)
                gc.collect()


if __name__ == "__main__":
    main()
