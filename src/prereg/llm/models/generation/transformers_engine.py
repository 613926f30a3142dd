"""Generating with transformers: large batches, one prefill a prompt, and finished replies dropped as it goes.

Each reply has a random stream of its own, so its batch changes it only by rounding. The model's own
generation settings, such as a repetition penalty, are not applied: only the plan's are.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from prereg.llm.models.batching import halving, padded, to_device
from prereg.llm.models.loading import GIVES_NAN, adapted, context_of, stop_tokens
from prereg.plugins import Job, PhaseError

if TYPE_CHECKING:
    from prereg.llm.phases.generate import Engine, Generate, Request


@contextmanager
def engine(settings: Generate, job: Job, ends: set[int]) -> Iterator[Engine]:
    with adapted(settings, settings.adapter_folder(job), job) as model:
        job.note("engine", "transformers")
        yield Sampler(settings, model, stop_tokens(settings, ends))


class Sampler:
    def __init__(self, settings: Generate, model: Any, stops: set[int]) -> None:
        self.settings, self.model, self.stops, self.context = settings, model, stops, context_of(model)
        self.step_size = 2048 if model.device.type == "cuda" else 64

    def _rows_that_fit(self, width: int) -> int:
        """Going by the card's size and not by what is free, so that the same job makes the same batches."""
        if self.model.device.type != "cuda":
            return self.step_size
        config = self.model.config.get_text_config()
        heads = config.num_attention_heads
        cached_heads = getattr(config, "num_key_value_heads", None) or heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        a_token = 2 * config.num_hidden_layers * cached_heads * head_size * self.model.dtype.itemsize
        room = torch.cuda.get_device_properties().total_memory - self.model.get_memory_footprint()
        a_row = a_token * (width + self.settings.max_tokens) + 16 * config.vocab_size
        return max(1, int(0.6 * room / a_row))

    def complete(self, requests: list[Request]) -> list[list[int]]:
        def work(batch: list[int]) -> Iterator[tuple[int, list[int]]]:
            return zip(batch, self._batch([requests[at] for at in batch]), strict=True)

        left = sorted(range(len(requests)), key=lambda at: -len(requests[at].prompt))
        found: dict[int, list[int]] = {}
        while left:
            count = math.ceil(len(left) / self._rows_that_fit(len(requests[left[0]].prompt)))
            size = math.ceil(len(left) / count)  # even batches, with no small one left over
            found.update(pair for part in halving(left[:size], work) for pair in part)
            left = left[size:]
        return [found[at] for at in range(len(requests))]

    def _prefill(self, requests: list[Request]) -> tuple[Any, torch.Tensor, torch.Tensor]:
        """Each request's cache, next logits and attention mask, from one pass for each distinct prompt."""
        device, distinct = self.model.device, dict.fromkeys(tuple(item.prompt) for item in requests)
        prompts = {prompt: at for at, prompt in enumerate(distinct)}
        mask = padded([[1] * len(prompt) for prompt in prompts], device, left=True)
        first = self.model(
            padded(list(prompts), device, left=True),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            use_cache=True,
            logits_to_keep=1,
        )
        taken = to_device(np.array([prompts[tuple(item.prompt)] for item in requests]), device)
        first.cache.reorder_cache(taken)
        return first.cache, first.logits[taken, -1], mask[taken]

    @torch.inference_mode()
    def _batch(self, requests: list[Request]) -> list[list[int]]:
        device, most = self.model.device, self.settings.max_tokens
        cache, logits, mask = self._prefill(requests)
        streams = [np.random.default_rng(item.seed).random(most) for item in requests]
        luck, stops = to_device(np.stack(streams), device), torch.tensor(sorted(self.stops), device=device)
        replies = torch.full((len(requests), most), -1, device=device)
        rows = torch.arange(len(requests), device=device)
        going = torch.ones_like(rows, dtype=torch.bool)
        is_sound = torch.ones((), dtype=torch.bool, device=device)
        for step in range(most):
            is_sound &= logits.amax(1).isfinite().all()
            tokens = self._draw(logits, luck[rows, step])
            replies[rows, step] = tokens.where(going, -1)
            going &= ~torch.isin(tokens, stops)
            if not (left := int(going.sum())) or step == most - 1:
                break
            if left < 0.9 * len(going):
                cache.reorder_cache(taken := going.nonzero()[:, 0])
                rows, tokens, mask, going = rows[taken], tokens[taken], mask[taken], going[taken]
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
            positions = mask.sum(1, keepdim=True) - 1
            found = self.model(tokens[:, None], attention_mask=mask, position_ids=positions, cache=cache)
            logits = found.logits[:, -1]
        if not is_sound:
            raise PhaseError(GIVES_NAN)
        return [[token for token in reply if token >= 0] for reply in replies.tolist()]

    def _draw(self, logits: torch.Tensor, luck: torch.Tensor) -> torch.Tensor:
        """By the inverse of the distribution function: temperature, then top-k, then top-p."""
        settings = self.settings
        if not settings.temperature:
            return logits.argmax(1)
        order = None
        if settings.top_k or settings.top_p < 1:
            logits, order = logits.topk(min(settings.top_k or 2**31, logits.shape[1]))
        chances = (logits.float() / settings.temperature).softmax(1)
        sums = chances.cumsum(1)
        if settings.top_p < 1:
            sums = chances.where(sums - chances < settings.top_p, 0).cumsum(1)
        wanted = ((1 - luck[:, None]) * sums[:, -1:]).float()
        found = torch.searchsorted(sums, wanted).clamp(max=sums.shape[1] - 1)
        return (found if order is None else order.gather(1, found))[:, 0]
