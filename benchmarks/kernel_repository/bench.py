"""The kernels as `TorchOp`s."""

from collections.abc import Callable

import kernels
import torch
from kernels import WIDTH
from torch.nn import functional

from holdpace_runners import TorchOp

# The share of rows that `rms_norm` is padded with: a slowdown of a known size.
PADDING = 0.0


def _normal(*shapes: tuple[int, ...]) -> Callable[[], tuple[torch.Tensor, ...]]:
    return lambda: tuple(torch.randn(shape, device="cuda", dtype=torch.float16) for shape in shapes)


def rms_norm(rows: int) -> TorchOp:
    return TorchOp(
        kernels.rms_norm,
        _normal((round(rows * (1 + PADDING)), WIDTH), (WIDTH,)),
        reference=lambda x, scales: functional.rms_norm(x, (WIDTH,), scales, 1e-6),
        bytes=2 * (2 * rows + 1) * WIDTH,
    )


def silu_mul(rows: int) -> TorchOp:
    return TorchOp(
        kernels.silu_mul,
        _normal((rows, WIDTH), (rows, WIDTH)),
        reference=lambda gates, ups: functional.silu(gates) * ups,
        bytes=2 * 3 * rows * WIDTH,
    )


def softmax(rows: int) -> TorchOp:
    return TorchOp(
        kernels.softmax, _normal((rows, WIDTH)), reference=lambda x: x.softmax(1), bytes=2 * 2 * rows * WIDTH
    )


def matmul(rows: int) -> TorchOp:
    return TorchOp(
        kernels.matmul,
        _normal((rows, WIDTH), (WIDTH, WIDTH)),
        reference=torch.matmul,
        flops=2 * rows * WIDTH * WIDTH,
    )
