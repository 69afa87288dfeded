"""A PyTorch module that uses a second stream, with and without the waits that this needs. Needs a GPU."""

import torch

from holdpace_runners import TorchModel

WIDTH = 256


class SideStream(torch.nn.Module):
    def __init__(self, forget: str) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Linear(WIDTH, WIDTH)
        self.side, self.forget = torch.cuda.Stream(), forget

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden, main = self.first(x), torch.cuda.current_stream()
        if self.forget != "fork":
            self.side.wait_stream(main)
        with torch.cuda.stream(self.side):
            activated = torch.nn.functional.gelu(hidden)
        if self.forget != "join":
            main.wait_stream(self.side)
        result: torch.Tensor = self.second(activated)
        return result


def model(batch: int, forget: str) -> TorchModel:
    torch.manual_seed(0)
    return TorchModel(SideStream(forget), lambda rng: [rng.standard_normal((batch, WIDTH))], items=batch)
