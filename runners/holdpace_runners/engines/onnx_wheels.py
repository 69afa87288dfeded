"""ONNX Runtime's package, and what to install without it.

Its CPU and GPU wheels write the same folder, so installing one replaces the other's providers.
"""

from holdpace.errors import HoldpaceError

__all__ = ["GPU_WHEELS", "onnxruntime"]

GPU_WHEELS = {"cuda": "onnxruntime-gpu", "hip": "onnxruntime-migraphx"}

try:
    import onnxruntime
except ModuleNotFoundError as error:
    raise HoldpaceError(
        "ONNX Runtime is not installed: install one of onnxruntime (for the CPU), "
        f"{GPU_WHEELS['cuda']} (NVIDIA) and {GPU_WHEELS['hip']} (AMD)"
    ) from error
