"""The built-in kernels. Each source is both CUDA and HIP, and includes no header: hiprtc finds none."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdpace_runners.devices.base import Kernel

Array = NDArray[Any]
THREADS = 256
LAYER_NORM_EPSILON = 1e-5


def blocks_for(elements: int) -> int:
    return -(-elements // THREADS)


def _elementwise(name: str, parameters: str, body: str) -> str:
    return f"""
extern "C" __global__ void {name}({parameters}, int n) {{
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {{ {body} }}
}}"""


def _gelu(y: Array, x: Array, _: object) -> None:
    from scipy.special import erf

    y[...] = 0.5 * x * (1 + erf(x * np.float32(0.70710678)))


def _layer_norm(y: Array, x: Array, _: object) -> None:
    centred = x - x.mean(axis=-1, keepdims=True)
    y[...] = centred / np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)


def _count_up(y: Array, x: Array, rounds: np.int32, _: object) -> None:
    y[...] = x
    for _ in range(rounds):
        y += 1


# On RDNA3, clock64() reads a counter of 20 bits, and a longer stall would never end.
STALL = Kernel(
    "stall",
    """
#ifdef __AMDGCN__
#define NOW wall_clock64
#else
#define NOW clock64
#endif
extern "C" __global__ void stall(long long ticks) {
  long long start = NOW();
  while (NOW() - start < ticks) {}
}""",
    lambda nanoseconds: time.sleep(nanoseconds / 1e9),
)
ADD_ONE = Kernel(
    "add_one", _elementwise("add_one", "float* x", "x[i] += 1.f;"), lambda x, _: np.add(x, 1, out=x)
)
ADD = Kernel(
    "add",
    _elementwise("add", "float* y, const float* x", "y[i] += x[i];"),
    lambda y, x, _: np.add(y, x, out=y),
)
# Floating-point additions may not be merged, so the compiler has to do every round.
COUNT_UP = Kernel(
    "count_up",
    _elementwise(
        "count_up",
        "float* y, const float* x, int rounds",
        "float v = x[i]; for (int r = 0; r < rounds; r++) v += 1.f; y[i] = v;",
    ),
    _count_up,
)
GELU = Kernel(
    "gelu",
    _elementwise(
        "gelu", "float* y, const float* x", "y[i] = 0.5f * x[i] * (1.f + erff(x[i] * 0.70710678f));"
    ),
    _gelu,
)
# One block a row. The sums go through shared memory, because warps are 32 or 64 wide, by the card.
LAYER_NORM = Kernel(
    "layer_norm",
    f"""
__device__ float block_sum(float mine) {{
  __shared__ float sums[{THREADS}];
  __syncthreads();
  sums[threadIdx.x] = mine;
  for (int half = {THREADS // 2}; half > 0; half /= 2) {{
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }}
  __syncthreads();
  return sums[0];
}}
extern "C" __global__ void layer_norm(float* y, const float* x, int width) {{
  x += (long long)blockIdx.x * width, y += (long long)blockIdx.x * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += {THREADS}) sum += x[i];
  float mean = block_sum(sum) / width;
  for (int i = threadIdx.x; i < width; i += {THREADS}) squares += (x[i] - mean) * (x[i] - mean);
  float scale = 1.f / sqrtf(block_sum(squares) / width + {LAYER_NORM_EPSILON}f);
  for (int i = threadIdx.x; i < width; i += {THREADS}) y[i] = (x[i] - mean) * scale;
}}""",
    _layer_norm,
)
