"""Llama-class decoders: the prefill of a prompt, and the decoding of one token over a KV cache."""

import inspect
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from holdpace_runners.models.torch_model import Forward, TorchModel, few_rows_at_a_time
from holdpace_runners.models.weights import load_model, require_positions
from holdpace_runners.suite.cases import SuiteCase

# How many tokens the cache has room for after the prompt.
DECODE_ROOM = 64
_PROMPT_SEED = 0


class _FixedCache(DynamicCache):  # type: ignore[misc]
    """Keys and values at fixed addresses, written where `positions` says, so that a graph can replay it."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        self.positions = torch.zeros(0)
        self.stored: dict[int, list[torch.Tensor]] = {}

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> list[torch.Tensor]:
        if layer_idx not in self.stored:
            self.stored[layer_idx] = [
                new.new_zeros((*new.shape[:2], self.length, new.shape[3])) for new in (keys, values)
            ]
        for kept, new in zip(self.stored[layer_idx], (keys, values), strict=True):
            kept.index_copy_(2, self.positions, new)
        return self.stored[layer_idx]

    def clone(self) -> "_FixedCache":
        copy = _FixedCache(self.length)
        copy.stored = {layer: [kept.clone() for kept in pair] for layer, pair in self.stored.items()}
        return copy


class _LastLogits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        # transformers renamed this argument within the releases that are supported.
        self._cache_name = (
            "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self._last(tokens, use_cache=False)

    def cached(self, cache: _FixedCache, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        cache.positions, mask = positions, None
        if tokens.shape[1] < cache.length:
            hidden = torch.arange(cache.length, device=tokens.device) > positions[:, None]
            mask = torch.zeros_like(hidden, dtype=self.model.dtype).masked_fill_(hidden, -torch.inf)[
                None, None
            ]
        return self._last(
            tokens, position_ids=positions[None], attention_mask=mask, **{self._cache_name: cache}
        )

    def _last(self, tokens: torch.Tensor, **options: Any) -> torch.Tensor:
        logits: torch.Tensor = self.model(tokens, logits_to_keep=1, **options).logits
        return logits[:, -1]


class Prefill(TorchModel):
    """One iteration reads a prompt, fills the cache and gives the first token's logits."""

    def __init__(self, model: Any, batch: int, sequence: int) -> None:
        self._logits, self._positions = _LastLogits(model), torch.arange(sequence, device=model.device)
        super().__init__(
            self._logits,
            lambda rng: [rng.integers(model.config.vocab_size, size=(batch, sequence))],
            items=batch * sequence,
            unit="tokens/s",
            reference=few_rows_at_a_time(self._logits),
        )

    def new_forward(self) -> Forward:
        cache = _FixedCache(len(self._positions))
        return lambda tokens: self._logits.cached(cache, tokens, self._positions)


class Decode(TorchModel):
    """One iteration takes a token for each sequence and its position, and gives the next token's logits.

    Measuring repeats the position that follows the prompt. Counting it up generates text.
    """

    def __init__(self, model: Any, batch: int, sequence: int) -> None:
        vocabulary = model.config.vocab_size
        prompt = np.random.default_rng(_PROMPT_SEED).integers(vocabulary, size=(batch, sequence))
        self.prompt = torch.from_numpy(prompt).to(model.device)
        self._logits, self._filled = _LastLogits(model), _FixedCache(sequence + DECODE_ROOM)
        with torch.inference_mode():
            self._logits.cached(self._filled, self.prompt, torch.arange(sequence, device=model.device))
        without_cache = few_rows_at_a_time(self._logits)
        super().__init__(
            self._logits,
            lambda rng: [rng.integers(vocabulary, size=(batch, 1)), np.array([sequence])],
            items=batch,
            unit="tokens/s",
            reference=lambda tokens, _: without_cache(torch.cat([self.prompt, tokens], dim=1)),
        )

    def new_forward(self) -> Forward:
        cache = self._filled.clone()
        return lambda tokens, position: self._logits.cached(cache, tokens, position)


def build(case: SuiteCase, torch_device: torch.device) -> TorchModel:
    model = load_model(AutoModelForCausalLM, case, torch_device)
    batch, sequence, decodes = case.number("batch"), case.number("sequence"), case.params["phase"] == "decode"
    require_positions(sequence + 1 if decodes else sequence, model.config.max_position_embeddings)
    return (Decode if decodes else Prefill)(model, batch, sequence)
