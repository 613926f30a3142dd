"""A batch of replies that uses the model's own cache and attention, and so suits any architecture."""

from typing import Any

import numpy as np
import torch

from prereg.llm.models.batching import pad, to_device
from prereg.llm.models.generation.batch import distinct_prompts
from prereg.llm.models.generation.engine import ReplyRequest

_MIN_UNFINISHED_SHARE = 0.9
"""Dropping rows copies the whole cache, so it waits until the unfinished ones are fewer than this share."""


class PaddedBatch:
    """This `ReplyBatch` pads its prompts on the left, and masks the padding."""

    def __init__(self, model: Any, requests: list[ReplyRequest]) -> None:
        self._model = model
        device = model.device
        prompts, prompt_of_row = distinct_prompts(requests)
        mask = pad([[1] * len(prompt) for prompt in prompts], device, left=True)
        output = model(
            pad(prompts, device, left=True),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            use_cache=True,
            logits_to_keep=1,
        )
        rows = to_device(np.array(prompt_of_row), device)
        self._cache = output.cache
        self._mask = mask
        self.keep_rows(rows)
        self.logits: torch.Tensor = output.logits[rows, -1]

    def advance(self, tokens: torch.Tensor) -> None:
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        positions = self._mask.sum(1, keepdim=True) - 1
        output = self._model(
            tokens[:, None], attention_mask=self._mask, position_ids=positions, cache=self._cache
        )
        self.logits = output.logits[:, -1]

    def is_worth_shrinking(self, unfinished_count: int) -> bool:
        return unfinished_count < _MIN_UNFINISHED_SHARE * len(self._mask)

    def keep_rows(self, rows: torch.Tensor) -> None:
        self._cache.reorder_cache(rows)
        self._mask = self._mask[rows]


def padded_cache_bytes(model: Any, token_count: int) -> int:
    """Return the memory that a row of so many tokens needs, with room for the copies that each step makes."""
    numbers_per_token = 0
    for layer in model.config.get_text_config().per_layer_config:
        cached_heads = getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads
        head_size = getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads
        numbers_per_token += 2 * cached_heads * head_size
    return int(4 / 3 * numbers_per_token * model.dtype.itemsize * token_count)
