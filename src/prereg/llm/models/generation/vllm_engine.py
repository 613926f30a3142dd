"""Generating with vLLM. One running vLLM serves all of a worker's cells, each under its own adapter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

from vllm import LLM, SamplingParams, TokensPrompt
from vllm.lora.request import LoRARequest

from prereg.llm.models.adapters import check_same_patch
from prereg.llm.models.devices import CPU, dtype_name, dtype_of, note_hardware
from prereg.llm.models.generation.engine import EngineSetup, GenerationEngine, ReplyRequest, SamplingSettings
from prereg.llm.models.generation.vllm_limits import gpus_to_split_over, rank_limit
from prereg.llm.models.loading import (
    ModelAddress,
    is_too_large_for_one_gpu,
    load_config,
    load_stop_tokens,
    parse_address,
)
from prereg.llm.models.memory import load_once
from prereg.llm.models.patching import PatchedModel, load_patched, note_patch
from prereg.llm.models.spreading import gpu_sizes
from prereg.plugins import Job

_WHOLE_CARD = 0.9
"""Workers that share a GPU divide this share of its memory among them."""
_ADAPTER_IDS = count(1)
"""vLLM takes two adapters with one id to be the same, and does not check."""


@contextmanager
def open_vllm_engine(setup: EngineSetup, job: Job) -> Iterator[GenerationEngine]:
    """Yield an engine for this cell, and start vLLM unless it already runs with the same settings."""
    settings = setup.model
    max_rank = rank_limit(setup.adapter)
    model_key = (settings.model, settings.tokenizer, repr(settings.patch), settings.dtype)
    key = ("vllm", *model_key, setup.phase_has_adapters, max_rank)
    llm, patch_hash = load_once(key, lambda: _start_vllm(setup, job, max_rank))
    note_hardware(job, dtype_of(settings))
    note_patch(job, patch_hash)
    lora_request = None
    if setup.adapter:
        check_same_patch(setup.adapter, patch_hash)
        number = next(_ADAPTER_IDS)
        lora_request = LoRARequest(lora_name=str(number), lora_int_id=number, lora_path=str(setup.adapter))
    job.note("engine", "vllm")
    yield VllmEngine(llm, lora_request, setup.sampling, load_stop_tokens(settings, setup.end_of_turn_ids))


def _start_vllm(setup: EngineSetup, job: Job, max_rank: int) -> PatchedModel:
    settings = setup.model
    if not settings.patch:
        return PatchedModel(_load_llm(parse_address(settings.model or ""), setup, max_rank), None)
    # vLLM reads weights only from files, so the patched model is saved for it.
    with TemporaryDirectory(dir=job.work) as folder:
        patch_hash = _save_patched(setup, folder)
        return PatchedModel(_load_llm(ModelAddress(folder, None), setup, max_rank), patch_hash)


def _save_patched(setup: EngineSetup, folder: str) -> str | None:
    """Save the patched model and return the patch's hash, so that this copy is freed before vLLM starts."""
    model, patch_hash = load_patched(setup.model, dtype_of(setup.model), CPU)
    model.save_pretrained(folder)
    return patch_hash


def _load_llm(weights: ModelAddress, setup: EngineSetup, max_rank: int) -> Any:
    name = setup.model.model or ""
    dtype = dtype_of(setup.model)
    gpu_count = 1
    if is_too_large_for_one_gpu(name, dtype):
        gpu_count = gpus_to_split_over(load_config(name).get_text_config(), len(gpu_sizes()))
    return LLM(
        model=weights.path,
        revision=weights.commit,
        # It is given token ids alone, so it needs neither a tokenizer nor a vision tower and its processor.
        skip_tokenizer_init=True,
        language_model_only=True,
        dtype=dtype_name(dtype),
        generation_config="vllm",  # This leaves out the sampling settings that the model ships with.
        enable_lora=setup.phase_has_adapters,
        max_lora_rank=max_rank,
        max_model_len=-1,  # This is the model's whole context, or as much of it as fits into memory.
        gpu_memory_utilization=_WHOLE_CARD * float(os.environ.get("PREREG_GPU_SHARE", 1)),
        tensor_parallel_size=gpu_count,
    )


class VllmEngine:
    """This engine hands a whole step's requests to vLLM, which batches them itself."""

    step_size = 4096

    def __init__(
        self, llm: Any, lora_request: Any, sampling: SamplingSettings, stop_tokens: set[int]
    ) -> None:
        self._llm = llm
        self._lora_request = lora_request
        self._sampling = sampling
        self.stop_tokens = stop_tokens
        self.context_length: int = llm.model_config.max_model_len

    def complete(self, requests: list[ReplyRequest]) -> list[list[int]]:
        """Return the tokens of each request's reply."""
        if not requests:
            return []
        prompts = [TokensPrompt(prompt_token_ids=request.prompt) for request in requests]
        params = [self._sampling_params(request.seed) for request in requests]
        results = self._llm.generate(prompts, params, use_tqdm=False, lora_request=self._lora_request)
        return [list(result.outputs[0].token_ids) for result in results]

    def _sampling_params(self, seed: int) -> Any:
        return SamplingParams(
            temperature=self._sampling.temperature,
            top_p=self._sampling.top_p,
            top_k=self._sampling.top_k or 0,
            max_tokens=self._sampling.max_tokens,
            seed=seed,
            stop_token_ids=sorted(self.stop_tokens),
            ignore_eos=True,  # Otherwise it adds the model's stop tokens to those of the tokenizer's.
            detokenize=False,
        )
