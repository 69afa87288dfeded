"""How long a plan of 10,000 steps takes to be ready to run, beside the time to write it down."""

import random
import sys
from collections.abc import Callable
from functools import partial

from holdpace_runners.devices import open_device
from holdpace_runners.devices.kernels import ADD, ADD_ONE, GELU
from holdpace_runners.executor.checker import find_race
from holdpace_runners.executor.plan import Plan
from holdpace_runners.executor.planner import schedule_plan
from holdpace_runners.executor.program import Program
from holdpace_runners.models.executor_benchmarks import launch_elementwise
from side_by_side import meets, take_turns, timed

STEPS = 10_000
STREAMS = 8


def random_graph() -> Plan:
    """Make a plan in which every step fills a new scratch buffer from a recent one."""
    plan, rng = Plan(), random.Random(0)
    made = [plan.buffer("input", 64)]
    for step in range(STEPS):
        source = rng.choice(made[-50:])
        made.append(plan.scratch(f"value {step}", 64))
        launch_elementwise(plan, GELU, made[-1], source)
    return plan


def slices_then_wholes() -> Plan:
    """Make the hard case for byte ranges: thousands of slices, then thousands of steps over all of them."""
    plan = Plan()
    data = plan.buffer("data", STEPS // 2)
    for at in range(STEPS // 2):
        launch_elementwise(plan, ADD_ONE, data[at : at + 1])
    for step in range(STEPS // 2):
        launch_elementwise(plan, ADD, plan.buffer(f"sum {step}", 1), data)
    return plan


def main() -> int:
    device, results = open_device(), []
    print(f"{device.info.kind}: {device.info.name}")
    shapes: list[Callable[[], Plan]] = [random_graph, slices_then_wholes]
    for shape in shapes:
        plan = shape()

        def prepare(plan: Plan = plan) -> None:
            Program(plan, device, streams=STREAMS).close()

        prove = partial(find_race, schedule_plan(plan, STREAMS))
        times = take_turns(
            {"write": timed(shape), "prepare": timed(prepare), "prove": timed(prove)}, rounds=3
        )
        print(
            f"{shape.__name__}: written in {times['write']:.2f} s, proved race-free in {times['prove']:.2f} s"
        )
        ratio = times["prepare"] / times["write"]
        results.append(
            meets(f"  seconds to plan and prepare ({ratio:.1f}x writing)", times["prepare"], at_most=2)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
