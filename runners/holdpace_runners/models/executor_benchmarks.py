"""Benchmarks of the executor and the device themselves. `size` counts fp32 elements."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from holdpace_runners.devices import kernels as built_in
from holdpace_runners.devices.base import Kernel
from holdpace_runners.devices.kernels import THREADS, Array, blocks_for
from holdpace_runners.executor.plan import Plan, Region, Step
from holdpace_runners.workload.base import Workload

_WARP = 32
_BRANCHES = 4
_CHUNKS = 8
_OVERLAP_ROUNDS = 2048
_DEVICE_COPIES = 16
_ROW_WIDTH = 768


def launch_cost(kernels: int) -> Workload:
    """A chain of kernels that do next to nothing."""
    plan = Plan()
    source, result = plan.pinned("input", _WARP), plan.pinned("output", _WARP)
    plan.copy(result, _chain(plan, "counter", source, kernels))
    return _exact(plan, source, result, lambda x: x + kernels, items=kernels, unit="kernels/s")


def fork_join(kernels: int, spread: int) -> Workload:
    """Four independent chains, and their sum."""
    plan = Plan()
    source, result = plan.pinned("input", (_BRANCHES, _WARP)), plan.pinned("output", _WARP)
    total, *others = (_chain(plan, f"branch {n}", source[n : n + 1], kernels) for n in range(_BRANCHES))
    for branch in others:
        launch_elementwise(plan, built_in.ADD, total, branch)
    plan.copy(result, total)

    def expected(x: Array) -> Array:
        return np.asarray((x + kernels).sum(axis=0))

    return _exact(plan, source, result, expected, items=_BRANCHES * kernels, unit="kernels/s", streams=spread)


def copy_bandwidth(size: int, direction: str) -> Workload:
    """One large copy in a direction.

    Only the copy that is measured is large. A small one at its other end lets it be checked.
    """
    plan, edge = Plan(), min(size, _WARP)
    uploaded, downloaded = (size if direction == each else edge for each in ("upload", "download"))
    source, result = plan.pinned("input", uploaded), plan.pinned("output", downloaded)
    here = plan.buffer("data", size)
    plan.copy(here[-uploaded:], source)
    copies = _DEVICE_COPIES if direction == "device" else 1
    if direction == "device":
        there = plan.buffer("second buffer", size)
        for _ in range(copies):
            plan.copy(there, here)
            here, there = there, here
    plan.copy(result, here[-downloaded:])

    def expected(x: Array) -> Array:
        return np.pad(x, (size - len(x), 0))[-downloaded:]

    return _exact(plan, source, result, expected, items=copies * here.nbytes, unit="B/s")


def overlap(size: int, spread: int) -> Workload:
    """Chunks that each go up, are computed on and come back. Spread over streams, they overlap."""
    plan = Plan()
    source, result = plan.pinned("input", size), plan.pinned("output", size)
    x, y, step = plan.scratch("x", size), plan.scratch("y", size), -(-size // _CHUNKS)
    for chunk in (slice(start, start + step) for start in range(0, size, step)):
        plan.copy(x[chunk], source[chunk])
        launch_elementwise(plan, built_in.COUNT_UP, y[chunk], x[chunk], np.int32(_OVERLAP_ROUNDS))
        plan.copy(result[chunk], y[chunk])
    measure = {"items": source.nbytes, "unit": "B/s", "streams": spread}
    return _exact(plan, source, result, lambda x: x + _OVERLAP_ROUNDS, **measure)


def gelu(size: int, kernels: int = 1) -> Workload:
    """GELU of `size` values, `kernels` times."""
    return _operator(
        (size,), kernels, lambda plan, y, x: launch_elementwise(plan, built_in.GELU, y, x), exact_gelu
    )


def layer_norm(size: int, kernels: int = 1) -> Workload:
    """LayerNorm of about `size` values, `kernels` times."""
    width = min(size, _ROW_WIDTH)
    rows = -(-size // width)

    def launch(plan: Plan, y: Region, x: Region) -> Step:
        return plan.launch(built_in.LAYER_NORM, y, x, np.int32(width), grid=rows, block=THREADS, writes=[y])

    def exact(x: Array) -> Array:
        wide = x.astype(np.float64)
        variance = wide.var(axis=1, keepdims=True) + built_in.LAYER_NORM_EPSILON
        return np.asarray((wide - wide.mean(axis=1, keepdims=True)) / np.sqrt(variance))

    return _operator((rows, width), kernels, launch, exact)


def exact_gelu(x: Array) -> Array:
    return np.asarray(x * ndtr(x.astype(np.float64)))


def launch_elementwise(plan: Plan, kernel: Kernel, target: Region, *others: Region | np.generic) -> Step:
    size = target.size
    return plan.launch(
        kernel,
        target,
        *others,
        np.int32(size),
        grid=blocks_for(size),
        block=min(size, THREADS),
        writes=[target],
    )


def _chain(plan: Plan, name: str, source: Region, kernels: int) -> Region:
    counter = plan.scratch(name, _WARP)
    plan.copy(counter, source)
    for _ in range(kernels):
        launch_elementwise(plan, built_in.ADD_ONE, counter)
    return counter


def _exact(
    plan: Plan, source: Region, result: Region, expected: Callable[[Array], Array], **measure: Any
) -> Workload:
    """A workload that must be exactly right. Whole numbers stay exact in fp32, so one lost launch shows."""
    return Workload(
        plan=plan,
        inputs=[source],
        outputs=[result],
        make_inputs=lambda rng: [rng.integers(-(10**5), 10**5, source.shape, np.int32)],
        reference=lambda x: [expected(x)],
        tolerance=0,
        **measure,
    )


def _operator(
    shape: tuple[int, ...],
    kernels: int,
    launch: Callable[[Plan, Region, Region], Step],
    exact: Callable[[Array], Array],
) -> Workload:
    """A workload that repeats one kernel, so that the kernel and not the copies takes the time."""
    plan = Plan()
    source, result = plan.pinned("input", shape), plan.pinned("output", shape)
    x, y = plan.scratch("x", shape), plan.scratch("y", shape)
    plan.copy(x, source)
    for _ in range(kernels):
        launch(plan, y, x)
    plan.copy(result, y)
    return Workload(
        plan=plan,
        inputs=[source],
        outputs=[result],
        make_inputs=lambda rng: [3 * rng.standard_normal(shape, np.float32)],
        reference=lambda values: [exact(values)],
        items=kernels * source.size,
        unit="elements/s",
    )
