"""Print a `TorchOp`'s device time beside other clocks, in microseconds, for the kernel repository's cases.

The plain clock is a graph of calls over rotating inputs, with two events round three replays. With at most 20
sets, as it is often written, small inputs stay in the cache.
"""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from statistics import median

import torch
from triton.testing import do_bench

from holdpace_runners import TorchOp, open_device
from holdpace_runners.devices.base import Device
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.loader import load_suite
from holdpace_runners.worker.timed_op import TimedOp

REPOSITORY = Path(__file__).with_name("kernel_repository")
BLOCKS, REPLAYS, FEW_SETS = 6, 3, 20


def holdpace_time(op: TorchOp, case: SuiteCase, device: Device, cache: str) -> float:
    with ExitStack() as scope:
        timed = TimedOp(op, case.model_copy(update={"params": case.params | {"cache": cache}}), device, scope)
        seconds = timed.readings([timed.time_block(1) for _ in range(BLOCKS)])["device_time"].value
        timed.check()
        return seconds


def rotating_time(op: TorchOp, cache_bytes: int, most_sets: int) -> float:
    size = sum(tensor.nbytes for tensor in op.make_inputs())
    sets = [op.make_inputs() for _ in range(min(most_sets, -(-3 * cache_bytes // size)))]
    calls, graph = max(len(sets), FEW_SETS), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in range(calls):
            op.function(*sets[call % len(sets)])

    def block() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(2_000_000)
        graph.replay()
        start.record()
        for _ in range(REPLAYS):
            graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / REPLAYS / calls

    return median(block() for _ in range(BLOCKS))


def main() -> None:
    sys.path.insert(0, str(REPOSITORY))
    device = open_device()
    print(
        "| Case | Cold | Plain, outgrowing the cache | Plain, at most 20 sets | Warm | do_bench | Seconds |"
    )
    print("|---|---|---|---|---|---|---|")
    for case in load_suite(REPOSITORY / "holdpace.toml", device.info.kind).cases:
        make_op: Callable[[int], TorchOp] = resolve_name(str(case.definition.python))
        op = make_op(case.number("rows"))
        warm = holdpace_time(op, case, device, "warm")
        started = time.perf_counter()
        cold = holdpace_time(op, case, device, "cold")
        spent = time.perf_counter() - started
        plain, few = (rotating_time(op, device.info.cache_bytes, most) for most in (sys.maxsize, FEW_SETS))
        triton = do_bench(partial(op.function, *op.make_inputs()), return_mode="median") / 1e3
        beside = [f"{other * 1e6:.2f} ({cold / other - 1:+.1%})" for other in (plain, few)]
        cells = [f"{cold * 1e6:.2f}", *beside, f"{warm * 1e6:.2f}", f"{triton * 1e6:.2f}", f"{spent:.2f}"]
        print(f"| {case.benchmark}, {case.number('rows')} rows | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
