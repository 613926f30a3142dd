"""Generating with vLLM. It is given token ids and gives token ids, so both engines see the same prompts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from vllm import LLM, SamplingParams, TokensPrompt
from vllm.lora.request import LoRARequest

from prereg.llm.models.loading import (
    CPU,
    address,
    dtype_of,
    load_base,
    note_hardware,
    note_patch,
    resident,
    stop_tokens,
)
from prereg.plugins import Job, PhaseError

if TYPE_CHECKING:
    from prereg.llm.phases.generate import Engine, Generate, Request

_RANKS = (64, 128, 256, 320, 512)
"""Those that vLLM allows, from one large enough that most studies' cells share an engine."""
_ADAPTER_IDS = count(1)
"""vLLM takes two adapters with one id for the same, and does not check."""


@contextmanager
def engine(settings: Generate, job: Job, ends: set[int]) -> Iterator[Engine]:
    folder, rank, request = settings.adapter_folder(job), 0, None
    if folder:
        rank, number = json.loads((folder / "adapter_config.json").read_bytes())["r"], next(_ADAPTER_IDS)
        request = LoRARequest(lora_name=str(number), lora_int_id=number, lora_path=str(folder))
    if (most := next((size for size in _RANKS if size >= rank), None)) is None:
        raise PhaseError(f"vLLM takes adapters up to rank {_RANKS[-1]}. Set `engine: transformers`.")
    key = ("vllm", settings.model, settings.tokenizer, repr(settings.patch), settings.dtype, most)
    llm, patch = resident(key, lambda: _start(settings, job, most))
    note_hardware(job, dtype_of(settings))
    note_patch(job, patch, folder)
    job.note("engine", "vllm")
    yield Served(settings, llm, request, stop_tokens(settings, ends))


def _start(settings: Generate, job: Job, rank: int) -> tuple[Any, str | None]:
    model, commit = address(settings.model or "")
    tokenizer, tokenizer_commit = address(settings.tokenizer or settings.model or "")
    with TemporaryDirectory(dir=job.work) as patched:
        patch = None
        if settings.patch:  # vLLM reads weights only from files
            weights, patch = load_base(settings, dtype_of(settings), CPU)
            weights.save_pretrained(patched)
            model, commit = patched, None
        llm = LLM(
            model=model,
            revision=commit,
            tokenizer=tokenizer,
            tokenizer_revision=tokenizer_commit,
            dtype=str(dtype_of(settings)).removeprefix("torch."),
            generation_config="vllm",
            enable_lora=bool(settings.adapter),
            max_lora_rank=rank,
        )
    return llm, patch


class Served:
    step_size = 4096

    def __init__(self, settings: Generate, llm: Any, adapter: Any, stops: set[int]) -> None:
        self.settings, self.llm, self.adapter, self.stops = settings, llm, adapter, stops
        self.context: int = llm.model_config.max_model_len

    def complete(self, requests: list[Request]) -> list[list[int]]:
        if not requests:
            return []
        settings = self.settings
        each = [
            SamplingParams(
                temperature=settings.temperature,
                top_p=settings.top_p,
                top_k=settings.top_k or 0,
                max_tokens=settings.max_tokens,
                seed=request.seed,
                stop_token_ids=sorted(self.stops),
                detokenize=False,
            )
            for request in requests
        ]
        prompts = [TokensPrompt(prompt_token_ids=request.prompt) for request in requests]
        found = self.llm.generate(prompts, each, use_tqdm=False, lora_request=self.adapter)
        return [list(item.outputs[0].token_ids) for item in found]
