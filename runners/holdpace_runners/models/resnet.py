"""ResNet: 224 by 224 images to class logits."""

import numpy as np
import torch
from transformers import AutoModelForImageClassification

from holdpace_runners.models.torch_model import OneOutput, TorchModel, few_rows_at_a_time
from holdpace_runners.models.weights import load_model
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.workload.base import Arrays

_SIDE = 224


def build(case: SuiteCase, torch_device: torch.device) -> TorchModel:
    model = load_model(AutoModelForImageClassification, case, torch_device).to(
        memory_format=torch.channels_last
    )
    batch, channels = case.number("batch"), model.config.num_channels

    def images(rng: np.random.Generator) -> Arrays:
        # Pure noise gives nearly the same logits every time, which would hide a stale input.
        tint = rng.uniform(-2, 2, (batch, channels, 1, 1)).astype(np.float32)
        return [rng.standard_normal((batch, channels, _SIDE, _SIDE), np.float32) / 2 + tint]

    module = OneOutput(model, "logits")
    return TorchModel(module, images, items=batch, reference=few_rows_at_a_time(module))
