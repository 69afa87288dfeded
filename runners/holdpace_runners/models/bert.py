"""BERT: token ids to the last hidden state."""

import torch
from transformers import AutoModel

from holdpace_runners.models.torch_model import OneOutput, TorchModel, few_rows_at_a_time
from holdpace_runners.models.weights import load_model, require_positions
from holdpace_runners.suite.cases import SuiteCase


def build(case: SuiteCase, torch_device: torch.device) -> TorchModel:
    model = load_model(AutoModel, case, torch_device)
    batch, sequence = case.number("batch"), case.number("sequence")
    require_positions(sequence, model.config.max_position_embeddings)
    module = OneOutput(model, "last_hidden_state")
    return TorchModel(
        module,
        lambda rng: [rng.integers(model.config.vocab_size, size=(batch, sequence))],
        items=batch,
        reference=few_rows_at_a_time(module),
    )
