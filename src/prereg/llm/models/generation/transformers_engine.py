"""Generating with transformers, in large batches that drop their finished replies as they go.

Each reply has a random stream of its own, so its batch changes it only by rounding. The model's own
generation settings, such as a repetition penalty, are not applied: only the plan's are.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch

from prereg.llm.models.adapters import open_model
from prereg.llm.models.batching import pad, run_within_memory, to_device
from prereg.llm.models.generation.engine import EngineSetup, GenerationEngine, ReplyRequest, SamplingSettings
from prereg.llm.models.loading import NAN_MESSAGE, context_length, load_stop_tokens
from prereg.plugins import Job, PhaseError

_NO_TOKEN = -1
"""This fills a reply's row after its stop token."""
_USABLE_MEMORY_SHARE = 0.6
"""A batch's cache and logits may take this share of the GPU memory that the weights leave."""
_BYTES_PER_LOGIT = 16
"""Drawing a token makes several copies of the logits in float32."""
_MIN_UNFINISHED_SHARE = 0.9
"""Dropping rows copies the whole cache, so it waits until the unfinished ones are fewer than this share."""


@contextmanager
def open_transformers_engine(setup: EngineSetup, job: Job) -> Iterator[GenerationEngine]:
    """Yield an engine that runs the model in this process, under the cell's adapter."""
    with open_model(setup.model, setup.adapter, job) as model:
        job.note("engine", "transformers")
        stop_tokens = load_stop_tokens(setup.model, setup.end_of_turn_ids)
        yield TransformersEngine(model, setup.sampling, stop_tokens)


class TransformersEngine:
    """This engine calls the model once for each new token of a batch of replies."""

    def __init__(self, model: Any, sampling: SamplingSettings, stop_tokens: set[int]) -> None:
        self._model = model
        self._sampling = sampling
        self.stop_tokens = stop_tokens
        self.context_length = context_length(model)
        self.step_size = 2048 if model.device.type == "cuda" else 64

    def complete(self, requests: list[ReplyRequest]) -> list[list[int]]:
        """Return each request's reply. Prompts of similar length share a batch, longest first."""
        waiting = sorted(range(len(requests)), key=lambda position: -len(requests[position].prompt))
        replies: dict[int, list[int]] = {}
        while waiting:
            longest_prompt = len(requests[waiting[0]].prompt)
            batch_count = math.ceil(len(waiting) / self._max_rows(longest_prompt))
            # Batches of even size leave no small one at the end.
            size = math.ceil(len(waiting) / batch_count)
            positions = waiting[:size]
            parts = run_within_memory([requests[position] for position in positions], self._generate_batch)
            replies.update(zip(positions, chain.from_iterable(parts), strict=True))
            waiting = waiting[size:]
        return [replies[position] for position in range(len(requests))]

    def _max_rows(self, prompt_length: int) -> int:
        """Return how many replies to prompts of this length fit into one batch.

        It goes by the card's size and not by what is free, so that the same job makes the same batches.
        """
        if self._model.device.type != "cuda":
            return self.step_size
        cache_bytes = _cache_bytes_per_token(self._model) * (prompt_length + self._sampling.max_tokens)
        logit_bytes = _BYTES_PER_LOGIT * self._model.config.get_text_config().vocab_size
        spare_bytes = torch.cuda.get_device_properties().total_memory - self._model.get_memory_footprint()
        return max(1, int(_USABLE_MEMORY_SHARE * spare_bytes / (cache_bytes + logit_bytes)))

    @torch.inference_mode()
    def _generate_batch(self, requests: list[ReplyRequest]) -> list[list[int]]:
        """Return the replies to requests that fit into memory together. Raises PhaseError on NaN."""
        device = self._model.device
        max_tokens = self._sampling.max_tokens
        batch = _RunningBatch(self._model, requests)
        streams = [np.random.default_rng(request.seed).random(max_tokens) for request in requests]
        uniforms = to_device(np.stack(streams), device)
        stop_tokens = torch.tensor(sorted(self.stop_tokens), device=device)
        replies = torch.full((len(requests), max_tokens), _NO_TOKEN, device=device)
        # This stays on the device until the end, so that checking it does not wait for the GPU at each step.
        is_finite = torch.ones((), dtype=torch.bool, device=device)
        for step in range(max_tokens):
            is_finite &= batch.logits.amax(1).isfinite().all()
            tokens = draw_tokens(batch.logits, uniforms[batch.requests, step], self._sampling)
            replies[batch.requests, step] = tokens.where(batch.is_unfinished, _NO_TOKEN)
            batch.is_unfinished &= ~torch.isin(tokens, stop_tokens)
            unfinished_count = int(batch.is_unfinished.sum())
            if unfinished_count == 0 or step == max_tokens - 1:
                break
            if unfinished_count < _MIN_UNFINISHED_SHARE * len(tokens):
                tokens = tokens[batch.drop_finished()]
            batch.advance(tokens)
        if not is_finite:
            raise PhaseError(NAN_MESSAGE)
        return [_without_filler(reply) for reply in replies.tolist()]


class _RunningBatch:
    """This is the model's state for the replies that are being generated, with a row for each."""

    def __init__(self, model: Any, requests: list[ReplyRequest]) -> None:
        """Read the prompts. A prompt that several rollouts share is read once, and its cache is copied."""
        self._model = model
        device = model.device
        row_of_prompt: dict[tuple[int, ...], int] = {}
        prompt_rows = []
        for request in requests:
            prompt_rows.append(row_of_prompt.setdefault(tuple(request.prompt), len(row_of_prompt)))
        prompts = list(row_of_prompt)
        mask = pad([[1] * len(prompt) for prompt in prompts], device, left=True)
        output = model(
            pad(prompts, device, left=True),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            use_cache=True,
            logits_to_keep=1,
        )
        rows = to_device(np.array(prompt_rows), device)
        self._cache = output.cache
        self._cache.reorder_cache(rows)
        self._mask = mask[rows]
        self.logits: torch.Tensor = output.logits[rows, -1]
        """These are the logits of each row's next token."""
        self.requests = torch.arange(len(requests), device=device)
        """This says which request each row answers."""
        self.is_unfinished = torch.ones(len(requests), dtype=torch.bool, device=device)

    def drop_finished(self) -> torch.Tensor:
        """Remove the rows that have stopped, and return the former positions of those that are left."""
        rows = self.is_unfinished.nonzero()[:, 0]
        self._cache.reorder_cache(rows)
        self._mask = self._mask[rows]
        self.requests = self.requests[rows]
        self.is_unfinished = self.is_unfinished[rows]
        return rows

    def advance(self, tokens: torch.Tensor) -> None:
        """Append one token to each row, and compute the logits of the next."""
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        positions = self._mask.sum(1, keepdim=True) - 1
        output = self._model(
            tokens[:, None], attention_mask=self._mask, position_ids=positions, cache=self._cache
        )
        self.logits = output.logits[:, -1]


def draw_tokens(logits: torch.Tensor, uniforms: torch.Tensor, sampling: SamplingSettings) -> torch.Tensor:
    """Return a token for each row of logits, after applying temperature, then top-k, then top-p.

    This is inverse transform sampling, in which each row's one uniform number in [0, 1) decides its token.
    """
    if not sampling.temperature:
        return logits.argmax(1)
    if not sampling.top_k and sampling.top_p == 1:
        return _draw_columns(logits, uniforms, sampling)[:, 0]
    vocabulary_size = logits.shape[1]
    sorted_logits, tokens = logits.topk(min(sampling.top_k or vocabulary_size, vocabulary_size))
    return tokens.gather(1, _draw_columns(sorted_logits, uniforms, sampling))[:, 0]


def _draw_columns(logits: torch.Tensor, uniforms: torch.Tensor, sampling: SamplingSettings) -> torch.Tensor:
    """Return the column that each row draws. If top-p applies, each row's logits must be in falling order."""
    probabilities = (logits.float() / sampling.temperature).softmax(1)
    cumulative = probabilities.cumsum(1)
    if sampling.top_p < 1:
        is_in_nucleus = cumulative - probabilities < sampling.top_p
        cumulative = probabilities.where(is_in_nucleus, 0).cumsum(1)
    # The target is above zero, so a token that has no probability is never drawn.
    target = ((1 - uniforms[:, None]) * cumulative[:, -1:]).float()
    return torch.searchsorted(cumulative, target).clamp(max=cumulative.shape[1] - 1)


def _cache_bytes_per_token(model: Any) -> int:
    """Return the size of one token's keys and values in all the layers."""
    config = model.config.get_text_config()
    cached_heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * cached_heads * head_size * model.dtype.itemsize)


def _without_filler(reply: list[int]) -> list[int]:
    return [token for token in reply if token != _NO_TOKEN]
