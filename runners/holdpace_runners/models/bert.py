"""BERT: token ids to the last hidden state."""

import torch
from transformers import AutoModel

from holdpace_runners.models.torch_model import Headline, TorchModel, few_rows_at_a_time
from holdpace_runners.models.weights import load_model, require_positions
from holdpace_runners.suite.cases import SuiteCase


def build(case: SuiteCase, place: torch.device) -> TorchModel:
    model = load_model(AutoModel, case, place)
    batch, sequence = case.number("batch"), case.number("sequence")
    require_positions(sequence, model.config.max_position_embeddings)
    module = Headline(model, "last_hidden_state")
    return TorchModel(
        module,
        lambda rng: [rng.integers(model.config.vocab_size, size=(batch, sequence))],
        items=batch,
        reference=few_rows_at_a_time(module),
    )
