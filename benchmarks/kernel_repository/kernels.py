"""Four Triton kernels on fp16 rows of 4,096 values. `kernel_verdicts.py` edits the settings."""

import torch
import triton
import triton.language as tl

WIDTH = 4096
NORM_WARPS = 8
EXACT_GATE = True


@triton.jit
def _rms_norm(source, scales, target, width: tl.constexpr):
    columns = tl.arange(0, width)
    offsets = tl.program_id(0) * width + columns
    values = tl.load(source + offsets).to(tl.float32)
    mean_square = tl.sum(values * values, axis=0) / width
    normed = values * tl.rsqrt(mean_square + 1e-6) * tl.load(scales + columns)
    tl.store(target + offsets, normed.to(tl.float16))


@triton.jit
def _silu_mul(gates, ups, target, count, block: tl.constexpr, exact: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    inside = offsets < count
    gate = tl.load(gates + offsets, mask=inside).to(tl.float32)
    opening = tl.sigmoid(gate) if exact else (gate > 0).to(tl.float32)
    product = gate * opening * tl.load(ups + offsets, mask=inside)
    tl.store(target + offsets, product.to(tl.float16), mask=inside)


@triton.jit
def _softmax(source, target, width: tl.constexpr):
    offsets = tl.program_id(0) * width + tl.arange(0, width)
    logits = tl.load(source + offsets).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits, axis=0))
    tl.store(target + offsets, (weights / tl.sum(weights, axis=0)).to(tl.float16))


@triton.jit
def _matmul(left, right, target, rows, width: tl.constexpr, tile: tl.constexpr, step: tl.constexpr):
    down = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    across = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    left += down * width + tl.arange(0, step)[None, :]
    right += tl.arange(0, step)[:, None] * width + across
    sums = tl.zeros((tile, tile), dtype=tl.float32)
    for _ in range(width // step):
        sums += tl.dot(tl.load(left, mask=down < rows, other=0.0), tl.load(right))
        left += step
        right += step * width
    tl.store(target + down * width + across, sums.to(tl.float16), mask=down < rows)


def rms_norm(x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    result = torch.empty_like(x)
    _rms_norm[(len(x),)](x, scales, result, WIDTH, num_warps=NORM_WARPS)
    return result


def silu_mul(gates: torch.Tensor, ups: torch.Tensor) -> torch.Tensor:
    result, count = torch.empty_like(gates), gates.numel()
    _silu_mul[(triton.cdiv(count, 1024),)](gates, ups, result, count, 1024, EXACT_GATE)
    return result


def softmax(x: torch.Tensor) -> torch.Tensor:
    result = torch.empty_like(x)
    _softmax[(len(x),)](x, result, WIDTH, num_warps=8)
    return result


def matmul(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    result, rows = torch.empty_like(x), len(x)
    tile, warps = (128, 8) if rows > 64 else (32, 4)
    grid = triton.cdiv(rows, tile), WIDTH // tile
    _matmul[grid](x, weights, result, rows, WIDTH, tile, 64, num_warps=warps)
    return result
