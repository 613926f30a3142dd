"""Loading models and tokenizers at their pinned commits.

A model is returned whole or not at all, frozen and in evaluation mode. No code from the hub is run.
Each function raises PhaseError if it cannot load what it is asked for.
"""

from functools import cache
from typing import Any, NamedTuple

import torch
import transformers

from prereg.llm.imports import collector_paused
from prereg.llm.models.devices import CPU
from prereg.llm.models.memory import explain_out_of_memory
from prereg.llm.models.spreading import (
    check_on_gpus,
    crowds_gpu,
    gather_outputs,
    gpu_sizes,
    spreading_options,
)
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import PhaseError

NAN_MESSAGE = "the model gives NaN. If it has an adapter, its training diverged."
NO_LIMIT = 2**31
"""This stands for a number of tokens that nothing limits."""

transformers.logging.disable_progress_bar()


class ModelAddress(NamedTuple):
    """An address says where a model's files are, in the terms that transformers and vLLM take."""

    path: str
    """A folder of the study, or a repository on the hub."""
    commit: str | None


def parse_address(name: str) -> ModelAddress:
    """Split a registered name, which is `./folder` or `owner/name@COMMIT`."""
    if name.startswith("./"):
        return ModelAddress(name, None)
    repository, _, commit = name.partition("@")
    return ModelAddress(repository, commit or None)


def shorten(error: Exception) -> str:
    """Return a library's message, which may run to pages, cut to fit into one line."""
    return " ".join(str(error).split())[:400]


def _from_pretrained(loader: Any, name: str, **options: Any) -> Any:
    path, commit = parse_address(name)
    try:
        return loader.from_pretrained(path, revision=commit, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise PhaseError(f"cannot load {name}: {shorten(error)}") from None


@cache
def load_tokenizer(name: str) -> Any:
    """Return a model's tokenizer. All callers share it, so none may alter it."""
    with collector_paused():  # transformers imports much of its code only now.
        tokenizer = _from_pretrained(transformers.AutoTokenizer, name)
    # Of a folder with no tokenizer files, transformers makes a tokenizer that has only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise PhaseError(f"{name} has no tokenizer files.")
    return tokenizer


def tokenizer_of(settings: ModelSettings) -> Any:
    """Return the tokenizer that the settings name, which is by default the model's own."""
    return load_tokenizer(settings.tokenizer_name)


def load_weights(loader: Any, name: str, dtype: torch.dtype | str, device: torch.device) -> Any:
    """Load a model straight to a device, with one of the `AutoModel` classes of transformers."""
    # The processor is the default. Naming it would need accelerate, which vLLM's environment may lack.
    return _load_whole(loader, name, dtype=dtype, device_map=None if device == CPU else device)


def _load_whole(loader: Any, name: str, **options: Any) -> Any:
    with explain_out_of_memory(f"to load {name}"):
        model, report = _from_pretrained(loader, name, output_loading_info=True, **options)
    # transformers fills missing weights at random, which would give meaningless scores.
    if missing := report["missing_keys"]:
        raise PhaseError(f"{name} is not a {type(model).__name__}: it has no weights for {min(missing)}.")
    return model.eval().requires_grad_(False)


def load_config(name: str) -> Any:
    """Return a model's configuration."""
    return _from_pretrained(transformers.AutoConfig, name)


def load_causal(name: str, dtype: torch.dtype | str, device: torch.device) -> Any:
    """Load a model that predicts the next token, whether or not it can also see images.

    If the device is a GPU that the model would crowd, it is spread over all the visible ones.
    """
    loader = _causal_loader(load_config(name))
    if device == CPU or not isinstance(dtype, torch.dtype) or not is_too_large_for_one_gpu(name, dtype):
        return load_weights(loader, name, dtype, device)
    model = _load_whole(loader, name, dtype=dtype, **spreading_options(gpu_sizes()))
    check_on_gpus(model, name)
    gather_outputs(model)
    return model


def _causal_loader(config: Any) -> Any:
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
        return transformers.AutoModelForCausalLM
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


@cache
def load_skeleton(name: str) -> Any:
    """Return a model in the class that it was saved from, with the names and shapes of its weights alone."""
    config = load_config(name)
    saved_class = getattr(transformers, (config.architectures or [""])[0], None)
    build = saved_class or _causal_loader(config).from_config
    try:
        with torch.device("meta"):
            return build(config)
    except ValueError as error:
        raise PhaseError(f"cannot load {name}: {shorten(error)}") from None


def is_too_large_for_one_gpu(name: str, dtype: torch.dtype) -> bool:
    """Return whether there are several GPUs, and the model needs more than the first."""
    sizes = gpu_sizes()
    return len(sizes) > 1 and crowds_gpu(load_skeleton(name).num_parameters() * dtype.itemsize, sizes[0])


def text_model(model: Any) -> Any:
    """Return the part of a causal model that reads text, without its head or any vision or audio tower."""
    return model.base_model.get_decoder()


def context_length(model: Any) -> int:
    """Return the most tokens that the model can read at once, or NO_LIMIT if it states no limit."""
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", None) or NO_LIMIT)


def load_stop_tokens(settings: ModelSettings, end_of_turn_ids: set[int]) -> set[int]:
    """Return the tokens that end a reply: the template's, the tokenizer's and those of the model's makers."""
    end_of_text = tokenizer_of(settings).eos_token_id
    stops = {*end_of_turn_ids, end_of_text, *_listed_stop_tokens(settings.tokenizer_name)}
    return {token for token in stops if token is not None}


def _listed_stop_tokens(name: str) -> list[int | None]:
    try:
        listed = _from_pretrained(transformers.GenerationConfig, name).eos_token_id
    except PhaseError:
        return []  # A model need not have a generation_config.json.
    return listed if isinstance(listed, list) else [listed]
