"""Models and tokenizers at their pinned commits. The last model stays loaded for the next cell."""

import gc
import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from prereg.llm.settings.model import Base, Patch
from prereg.plugins import Job, PhaseError

T = TypeVar("T")
CPU = torch.device("cpu")
MANIFEST, PROMPTS = "settings.json", "prompts.hashes"
"""What `sft` leaves beside an adapter: its effective settings, and the keys of the prompts that it saw."""
GIVES_NAN = "the model gives NaN. If it has an adapter, its training diverged."

transformers.logging.disable_progress_bar()
# cuDNN plans its attention anew for each shape, and nearly every batch here has its own.
torch.backends.cuda.enable_cudnn_sdp(False)

_resident: dict[object, Any] = {}


def make_room() -> None:
    _resident.clear()
    gc.collect()
    torch.cuda.empty_cache()


def resident(key: object, load: Callable[[], T]) -> T:
    if key not in _resident:
        make_room()
        _resident[key] = load()
    found: T = _resident[key]
    return found


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def note_hardware(job: Job, dtype: torch.dtype) -> None:
    job.note("device", torch.cuda.get_device_name() if best_device().type == "cuda" else "cpu")
    job.note("precision", str(dtype).removeprefix("torch."))


def address(name: str) -> tuple[str, str | None]:
    """A folder of the study or a repository, and its commit."""
    repository, _, commit = name.partition("@")
    return (name, None) if name.startswith("./") else (repository, commit or None)


def in_brief(error: Exception) -> str:
    """A library's message, which may run to pages, as part of a line."""
    return " ".join(str(error).split())[:400]


def _pretrained(kind: Any, name: str, **options: Any) -> Any:
    where, commit = address(name)
    try:
        return kind.from_pretrained(where, revision=commit, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise PhaseError(f"cannot load {name}: {in_brief(error)}") from None


@cache
def load_tokenizer(name: str) -> Any:
    tokenizer = _pretrained(transformers.AutoTokenizer, name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers makes of a folder without one
        raise PhaseError(f"{name} has no tokenizer files.")
    return tokenizer


def load_weights(kind: Any, name: str, dtype: torch.dtype | str, device: torch.device) -> Any:
    with enough_memory(f"to load {name}"):
        model, loading = _pretrained(kind, name, dtype=dtype, device_map=device, output_loading_info=True)
    if missing := sorted(loading["missing_keys"]):  # transformers would fill them at random
        raise PhaseError(f"{name} is not a {type(model).__name__}: it has no weights for {missing[0]}.")
    return model.eval().requires_grad_(False)


def load_causal(name: str, dtype: torch.dtype | str, device: torch.device) -> Any:
    return load_weights(transformers.AutoModelForCausalLM, name, dtype, device)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


@contextmanager
def enough_memory(purpose: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise PhaseError(
            f"out of memory: the {'GPU' if best_device().type == 'cuda' else 'machine'} has too little free "
            f"{purpose}. Free some or use a larger one{advice}, and run again. Finished cells are kept."
        ) from None


def dtype_of(base: Base) -> torch.dtype:
    if base.dtype != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[base.dtype]
    has_bfloat16 = best_device().type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def tokenizer_of(base: Base) -> Any:
    return load_tokenizer(base.tokenizer or base.model or "")


def context_of(model: Any) -> int:
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**31)


def load_base(base: Base, dtype: torch.dtype | str, device: torch.device) -> tuple[Any, str | None]:
    """The model with its patch, and the patch's hash."""
    model, tokenizer = load_causal(base.model or "", dtype, device), tokenizer_of(base)
    if (rows := model.get_input_embeddings().num_embeddings) < len(tokenizer):
        raise PhaseError(
            f"{base.model} has {rows:,} token rows, and its tokenizer {len(tokenizer):,} tokens. "
            "Take the tokenizer from a model of the same family."
        )
    return model, _apply(base.patch, model, tokenizer) if base.patch else None


def _apply(patch: Patch, model: Any, tokenizer: Any) -> str:
    vocabulary = tokenizer.get_vocab()
    if unknown := [token for token in patch.tokens if token not in vocabulary]:
        raise PhaseError(f"patch.tokens: the tokenizer has no token {unknown[0]!r}.")
    ids = sorted({vocabulary[token] for token in patch.tokens})
    donor, digest = load_causal(patch.source or "", "auto", CPU), hashlib.sha256(repr(ids).encode())
    for part in ("output", "input") if patch.rows == "both" else ("output",):
        ours, theirs = (getattr(item, f"get_{part}_embeddings")().weight for item in (model, donor))
        if ours.shape[1] != theirs.shape[1] or ids[-1] >= len(theirs):
            rows = f"the token rows of {patch.source}"
            raise PhaseError(f"patch.from: {rows} have another shape than the model's.")
        ours[ids] = theirs[ids].to(ours)
        digest.update(theirs[ids].float().numpy().tobytes())
    return digest.hexdigest()


@contextmanager
def adapted(base: Base, adapter: Path | None, job: Job) -> Iterator[Any]:
    """The model, which is loaded once for all cells, under this cell's adapter.

    The adapter is not merged: in bfloat16 that loses small updates, and cannot be undone exactly. It need
    not be taken off after an error, since a worker ends with its first failed cell.
    """
    dtype = dtype_of(base)
    key = (base.model, base.tokenizer, repr(base.patch), dtype)
    model, patch = resident(key, lambda: load_base(base, dtype, best_device()))
    note_hardware(job, dtype)
    note_patch(job, patch, adapter)
    wrapped = adapter and _with_adapter(model, adapter)
    yield model
    if wrapped:
        config = wrapped.peft_config["default"]
        wrapped.unload()
        if config.bias != "none" or config.init_lora_weights not in (True, False, "gaussian"):
            make_room()  # such an adapter has written into the model's own weights


def stop_tokens(base: Base, ends_of_turns: set[int]) -> set[int]:
    """With the tokenizer's end of text, and whatever the model's makers list."""
    found = {*ends_of_turns, tokenizer_of(base).eos_token_id}
    with suppress(PhaseError):
        listed = _pretrained(transformers.GenerationConfig, base.tokenizer or base.model or "").eos_token_id
        found.update(listed if isinstance(listed, list) else [listed])
    return found - {None}


def note_patch(job: Job, patch: str | None, adapter: Path | None = None) -> None:
    if patch:
        job.note("patch", patch)
    if not adapter or not (adapter / MANIFEST).exists():
        return
    if json.loads((adapter / MANIFEST).read_bytes()).get("patch_sha256", patch) != patch:
        raise PhaseError("the adapter was trained with another `patch`. Remove this phase's own.")


def _with_adapter(model: Any, folder: Path) -> Any:
    from peft import PeftConfig, get_peft_model

    if not (folder / "adapter_config.json").exists():
        raise PhaseError("the `adapter` phase left no adapter_config.json at the top of its output.")
    try:
        config = PeftConfig.from_pretrained(str(folder))
        if config.peft_type != "LORA":
            raise PhaseError(f"the adapter is of the type {config.peft_type}, and only LoRA is supported.")
        config.inference_mode, config.base_model_name_or_path = True, None
        wrapped = get_peft_model(model, config, autocast_adapter_dtype=False)
        found = wrapped.load_adapter(str(folder), "default", autocast_adapter_dtype=False)
    except (ValueError, RuntimeError) as error:
        raise PhaseError(f"the adapter does not fit the model: {in_brief(error)}") from None
    if stray := [*found.missing_keys, *found.unexpected_keys]:  # peft would go on without them
        raise PhaseError(f"the adapter does not fit the model: {stray[0]} is in only one of them.")
    return wrapped.eval()
