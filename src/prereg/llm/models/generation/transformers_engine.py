"""Generating with transformers, in large batches that drop their finished replies as they go.

Each reply has a random stream of its own, so its batch changes it only by rounding. The model's own
generation settings, such as a repetition penalty, are not applied: only the plan's are.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch

from prereg.llm.models.acceleration.fused.layers import fused_layers
from prereg.llm.models.acceleration.packing import packable_layers
from prereg.llm.models.adapters import open_model
from prereg.llm.models.batching import run_within_memory, to_device
from prereg.llm.models.generation.batch import ReplyBatch
from prereg.llm.models.generation.engine import EngineSetup, GenerationEngine, ReplyRequest, SamplingSettings
from prereg.llm.models.generation.packed_batch import PackedBatch, max_packed_rows, packed_cache_bytes
from prereg.llm.models.generation.padded_batch import PaddedBatch, padded_cache_bytes
from prereg.llm.models.generation.sampling import draw_tokens
from prereg.llm.models.loading import NAN_MESSAGE, context_length, load_stop_tokens
from prereg.llm.models.spreading import memory_of_gpus
from prereg.plugins import Job, PhaseError

_NO_TOKEN = -1
"""This fills a reply's row after its stop token."""
_USABLE_MEMORY_SHARE = 0.8
"""A batch's cache and logits may take this share of the GPU memory that the weights leave."""
_BYTES_PER_LOGIT = 16
"""Drawing a token makes several copies of the logits in float32."""
_STEPS_AHEAD = 2


@contextmanager
def open_transformers_engine(setup: EngineSetup, job: Job) -> Iterator[GenerationEngine]:
    """Yield an engine that runs the model in this process, under the cell's adapter."""
    with open_model(setup.model, setup.adapter, job) as model, fused_layers(model):
        job.note("engine", "transformers")
        stop_tokens = load_stop_tokens(setup.model, setup.end_of_turn_ids)
        yield TransformersEngine(model, setup.sampling, stop_tokens)


class TransformersEngine:
    """This engine calls the model once for each new token of a batch of replies."""

    def __init__(self, model: Any, sampling: SamplingSettings, stop_tokens: set[int]) -> None:
        self._model = model
        self._sampling = sampling
        self._can_pack = bool(packable_layers(model))
        self.stop_tokens = stop_tokens
        self.context_length = context_length(model)
        self.step_size = 2048 if model.device.type == "cuda" else 64

    def complete(self, requests: list[ReplyRequest]) -> list[list[int]]:
        """Return each request's reply. Prompts of similar length share a batch, longest first."""
        waiting = sorted(range(len(requests)), key=lambda position: -len(requests[position].prompt))
        replies: dict[int, list[int]] = {}
        while waiting:
            longest_prompt = len(requests[waiting[0]].prompt)
            on_gpu = self._model.device.type == "cuda"
            max_rows = self.rows_on_gpu(longest_prompt) if on_gpu else self.step_size
            batch_count = math.ceil(len(waiting) / max_rows)
            # Batches of even size leave no small one at the end.
            size = math.ceil(len(waiting) / batch_count)
            positions = waiting[:size]
            parts = run_within_memory([requests[position] for position in positions], self._generate_batch)
            replies.update(zip(positions, chain.from_iterable(parts), strict=True))
            waiting = waiting[size:]
        return [replies[position] for position in range(len(requests))]

    def rows_on_gpu(self, prompt_length: int) -> int:
        """Return how many replies to prompts of this length fit into one batch.

        It goes by the card's size and not by what is free, so that the same job makes the same batches.
        """
        cache_bytes_of = packed_cache_bytes if self._can_pack else padded_cache_bytes
        cache_bytes = cache_bytes_of(self._model, prompt_length + self._sampling.max_tokens)
        logit_bytes = _BYTES_PER_LOGIT * self._model.config.get_text_config().vocab_size
        spare_bytes = memory_of_gpus(self._model) - self._model.get_memory_footprint()
        rows = max(1, int(_USABLE_MEMORY_SHARE * spare_bytes / (cache_bytes + logit_bytes)))
        return min(rows, max_packed_rows(self._model)) if self._can_pack else rows

    @torch.inference_mode()
    def _generate_batch(self, requests: list[ReplyRequest]) -> list[list[int]]:
        """Return the replies to requests that fit into memory together. Raises PhaseError on NaN."""
        max_tokens = self._sampling.max_tokens
        batch = self._start_batch(requests)
        replies = _GrowingReplies(requests, self._sampling, self.stop_tokens, self._model.device)
        replies.draw(batch.logits, step=0)
        counter = _LateCounter()
        for step in range(1, max_tokens):
            unfinished_count = counter.count_earlier(replies.is_unfinished)
            if unfinished_count == 0 or batch.is_worth_shrinking(unfinished_count):
                rows = replies.drop_finished()
                if len(rows) == 0:
                    break
                batch.keep_rows(rows)
            batch.advance(replies.latest_tokens)
            replies.draw(batch.logits, step)
        return replies.to_lists()

    def _start_batch(self, requests: list[ReplyRequest]) -> ReplyBatch:
        """Read the prompts, in the fastest way that suits the model."""
        if self._can_pack:
            return PackedBatch(self._model, requests, self._sampling.max_tokens)
        return PaddedBatch(self._model, requests)


class _GrowingReplies:
    """These are a batch's tokens so far. They stay on the device, so that no step has to wait for it."""

    def __init__(
        self,
        requests: list[ReplyRequest],
        sampling: SamplingSettings,
        stop_tokens: set[int],
        device: torch.device,
    ) -> None:
        self._sampling = sampling
        self._stop_tokens = to_device(np.array(sorted(stop_tokens), np.int64), device)
        streams = [np.random.default_rng(request.seed).random(sampling.max_tokens) for request in requests]
        self._uniforms = to_device(np.stack(streams), device)
        self._tokens = torch.full(self._uniforms.shape, _NO_TOKEN, device=device)
        self._is_finite = torch.ones((), dtype=torch.bool, device=device)
        # These three have an entry for each row that is still in the batch.
        self._request_of_row = torch.arange(len(requests), device=device)
        self.is_unfinished = torch.ones(len(requests), dtype=torch.bool, device=device)
        self.latest_tokens = self._tokens[:, 0]

    def draw(self, logits: torch.Tensor, step: int) -> None:
        """Draw each row's next token from its logits, and add it to the reply unless that has stopped."""
        self._is_finite &= logits.amax(1).isfinite().all()
        tokens = draw_tokens(logits, self._uniforms[self._request_of_row, step], self._sampling)
        self._tokens[self._request_of_row, step] = tokens.where(self.is_unfinished, _NO_TOKEN)
        self.is_unfinished &= (tokens[:, None] != self._stop_tokens).all(1)
        self.latest_tokens = tokens

    def drop_finished(self) -> torch.Tensor:
        """Forget the rows that have stopped, and return the former positions of those that are left."""
        rows = self.is_unfinished.nonzero()[:, 0]
        self._request_of_row = self._request_of_row[rows]
        self.is_unfinished = self.is_unfinished[rows]
        self.latest_tokens = self.latest_tokens[rows]
        return rows

    def to_lists(self) -> list[list[int]]:
        """Return each request's reply. Raises PhaseError if the model ever gave NaN."""
        if not self._is_finite:
            raise PhaseError(NAN_MESSAGE)
        return [_without_filler(reply) for reply in self._tokens.tolist()]


class _LateCounter:
    """This counts the unfinished replies. On a GPU it is two steps late, which the GPU works on meanwhile."""

    def __init__(self) -> None:
        self._pending: deque[tuple[torch.Tensor, torch.cuda.Event]] = deque()

    def count_earlier(self, is_unfinished: torch.Tensor) -> int:
        """Return a number that is no less than how many replies are unfinished now."""
        if not is_unfinished.is_cuda:
            return int(is_unfinished.sum())
        count = is_unfinished.sum().to("cpu", non_blocking=True)
        self._pending.append((count, torch.cuda.current_stream(is_unfinished.device).record_event()))
        if len(self._pending) <= _STEPS_AHEAD:
            return len(is_unfinished)
        count, copied = self._pending.popleft()
        copied.synchronize()
        return int(count)


def _without_filler(reply: list[int]) -> list[int]:
    return [token for token in reply if token != _NO_TOKEN]
