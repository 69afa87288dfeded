"""An operator, timed on the device. Measure it with `holdpace run` in this folder."""

import torch

from holdpace_runners import TorchOp

WIDTH = 4096


def my_rms_norm(x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Stands for your kernel: Triton, an extension, or anything else that takes tensors."""
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6) * scales).to(x.dtype)


def rms_norm(rows: int, device: str) -> TorchOp:
    place = "cpu" if device == "cpu" else "cuda"

    def make_inputs() -> tuple[torch.Tensor, torch.Tensor]:
        return torch.randn(rows, WIDTH, device=place).half(), torch.randn(WIDTH, device=place).half()

    return TorchOp(
        my_rms_norm,
        make_inputs,
        reference=lambda x, scales: torch.nn.functional.rms_norm(x, (WIDTH,), scales, 1e-6),
        bytes=2 * (2 * rows + 1) * WIDTH,
    )
