"""Whisper: the encoder over 30 seconds of sound, and the decoder over `sequence` tokens of its text."""

from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSpeechSeq2Seq

from holdpace_runners.models.torch_model import OneOutput, TorchModel, few_rows_at_a_time
from holdpace_runners.models.weights import load_model, require_positions
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.workload.base import Arrays

# The encoder's convolutions halve the frames.
_FRAMES_A_POSITION = 2


class _LastLogits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.projection = model.get_decoder(), model.get_output_embeddings()

    def forward(self, tokens: torch.Tensor, encoded: torch.Tensor) -> torch.Tensor:
        hidden = self.decoder(tokens, encoder_hidden_states=encoded, use_cache=False).last_hidden_state
        logits: torch.Tensor = self.projection(hidden[:, -1])
        return logits


def build(case: SuiteCase, torch_device: torch.device) -> TorchModel:
    model = load_model(AutoModelForSpeechSeq2Seq, case, torch_device)
    config, batch, sequence = model.config, case.number("batch"), case.number("sequence")

    def sound(rng: np.random.Generator) -> Arrays:
        frames = config.max_source_positions * _FRAMES_A_POSITION
        return [2 * rng.standard_normal((batch, config.num_mel_bins, frames), np.float32)]

    def text(rng: np.random.Generator) -> Arrays:
        encoded = rng.standard_normal((batch, config.max_source_positions, config.d_model), np.float32)
        return [rng.integers(config.vocab_size, size=(batch, sequence)), encoded]

    if case.params["phase"] == "encoder":
        encoder = OneOutput(model.get_encoder(), "last_hidden_state")
        return TorchModel(encoder, sound, items=batch, reference=few_rows_at_a_time(encoder))
    require_positions(sequence, config.max_target_positions)
    decoder = _LastLogits(model)
    return TorchModel(decoder, text, items=batch, reference=few_rows_at_a_time(decoder))
