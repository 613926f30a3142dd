"""Running a model under a cell's LoRA adapter, and the files that `sft` leaves beside an adapter.

The model is loaded once for all of a worker's cells, and no cell's adapter leaves a trace in it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from prereg.llm.models.devices import best_device, dtype_of, note_hardware
from prereg.llm.models.loading import shorten
from prereg.llm.models.memory import load_once, make_room
from prereg.llm.models.patching import load_patched, note_patch
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Job, PhaseError

ADAPTER_CONFIG = "adapter_config.json"
"""This is peft's description of an adapter."""
ADAPTER_WEIGHTS = "adapter_model.safetensors"
MANIFEST = "settings.json"
"""This holds the settings that were in effect when `sft` trained the adapter."""
PLAIN_INITIALISATIONS = (True, False, "gaussian")
"""With any other `init_lora_weights`, such as PiSSA, peft may alter the model when it loads the adapter."""
_PICKLED_WEIGHTS = "adapter_model.bin"
"""peft once saved weights under this name, and still reads them."""
_TRAINED_PROMPTS = "prompts.hashes"


@contextmanager
def open_model(settings: ModelSettings, adapter: Path | None, job: Job) -> Iterator[Any]:
    """Yield the model under the adapter in this folder, or the bare model if the folder is None.

    The adapter is not merged: in bfloat16 that loses small updates, and cannot be undone exactly. It need
    not be taken off after an error, since a worker ends with its first failed cell.
    """
    dtype = dtype_of(settings)
    key = ("causal", settings.model, settings.tokenizer, repr(settings.patch), dtype)
    model, patch_hash = load_once(key, lambda: load_patched(settings, dtype, best_device()))
    note_hardware(job, dtype)
    note_patch(job, patch_hash)
    if adapter is None:
        yield model
        return
    check_same_patch(adapter, patch_hash)
    with under_adapter(model, adapter):
        yield model


@contextmanager
def under_adapter(model: Any, folder: Path) -> Iterator[None]:
    """Put the adapter on the model until the block ends. Raises PhaseError if it does not fit."""
    # These import peft, which a local judge does not need installed.
    from prereg.llm.models.acceleration.fused.lora import fused_lora
    from prereg.llm.models.plain_lora import read_updates, updated_layers

    config = _read_config(folder)
    _check_weights(folder)
    if not _alters_model(config) and (updates := read_updates(model, config, folder / ADAPTER_WEIGHTS)):
        with updated_layers(updates):
            yield
        return
    # peft puts the adapter's layers into `model` itself. Its wrapper is needed only to take them out again.
    wrapper = _attach_with_peft(model, config, folder)
    with fused_lora(model):
        yield
    wrapper.unload()
    if _alters_model(config):
        make_room()


def check_same_patch(adapter: Path, patch_hash: str | None) -> None:
    """Raise PhaseError if the adapter's manifest says that it was trained on a model with another patch."""
    manifest = adapter / MANIFEST
    if not manifest.exists():
        return
    if json.loads(manifest.read_bytes()).get("patch_sha256", patch_hash) != patch_hash:
        raise PhaseError("the adapter was trained with another `patch`. Remove this phase's own.")


def write_trained_prompts(adapter: Path, keys: set[str]) -> None:
    """Store the `prompt_key` of each prompt that the adapter is trained on."""
    (adapter / _TRAINED_PROMPTS).write_text("".join(f"{key}\n" for key in sorted(keys)))


def read_trained_prompts(adapter: Path) -> set[str] | None:
    """Return the keys of the prompts that the adapter was trained on, or None if its trainer did not say."""
    file = adapter / _TRAINED_PROMPTS
    return set(file.read_text().split()) if file.exists() else None


def _read_config(folder: Path) -> Any:
    """Return peft's description of the adapter. Raises PhaseError if there is none, or it is not of LoRA."""
    from peft import PeftConfig

    if not (folder / ADAPTER_CONFIG).exists():
        raise PhaseError(
            f"the adapter's folder has no {ADAPTER_CONFIG}. If that is further in, give `subfolder`."
        )
    try:
        config: Any = PeftConfig.from_pretrained(str(folder))
    except (ValueError, TypeError, KeyError) as error:
        raise PhaseError(f"the adapter's {ADAPTER_CONFIG} cannot be read: {shorten(error)}") from None
    if config.peft_type != "LORA":
        raise PhaseError(f"the adapter is of the type {config.peft_type}, and only LoRA is supported.")
    if not isinstance(config.r, int) or not isinstance(config.lora_alpha, int | float):
        raise PhaseError(f"the adapter's {ADAPTER_CONFIG} must have numbers for `r` and `lora_alpha`.")
    config.inference_mode = True
    config.base_model_name_or_path = None
    return config


def _check_weights(folder: Path) -> None:
    """Raise PhaseError if the adapter's weights are missing, or their file is not whole."""
    if (folder / ADAPTER_WEIGHTS).exists():
        try:
            safe_open(folder / ADAPTER_WEIGHTS, "pt")
        except SafetensorError as error:
            advice = "It may be cut short, or be only a pointer of Git LFS."
            raise PhaseError(f"the adapter's {ADAPTER_WEIGHTS} cannot be read: {error}. {advice}") from None
    elif not (folder / _PICKLED_WEIGHTS).exists():
        raise PhaseError(f"the adapter's folder has no {ADAPTER_WEIGHTS}.")


def _attach_with_peft(model: Any, config: Any, folder: Path) -> Any:
    """Put peft's layers into the model, and return its wrapper. Raises PhaseError if they do not fit."""
    from peft import get_peft_model

    # `low_cpu_mem_usage` skips drawing random weights for the file's to replace, which takes a second.
    options: dict[str, Any] = {
        "autocast_adapter_dtype": False,
        "low_cpu_mem_usage": not _alters_model(config),
    }
    try:
        wrapper = get_peft_model(model, config, **options)
        report = wrapper.load_adapter(str(folder), "default", torch_device=str(model.device), **options)
    except (ValueError, RuntimeError) as error:
        raise PhaseError(f"the adapter does not fit the model: {shorten(error)}") from None
    # peft would go on without these weights.
    unmatched = [*report.missing_keys, *report.unexpected_keys]
    if unmatched:
        raise PhaseError(f"the adapter does not fit the model: {unmatched[0]} is in only one of them.")
    return wrapper.eval()


def _alters_model(config: Any) -> bool:
    """Return whether the adapter writes into the model's own weights, as trained biases and PiSSA do."""
    return config.bias != "none" or config.init_lora_weights not in PLAIN_INITIALISATIONS
