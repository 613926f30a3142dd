"""Loading models and tokenizers at their pinned commits.

A model is returned whole or not at all, frozen and in evaluation mode. No code from the hub is run.
Each function raises PhaseError if it cannot load what it is asked for.
"""

from functools import cache
from typing import Any, NamedTuple

import torch
import transformers

from prereg.llm.imports import collector_paused
from prereg.llm.models.memory import explain_out_of_memory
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
    """Load a model with one of the `AutoModel` classes of transformers."""
    with explain_out_of_memory(f"to load {name}"):
        model, report = _from_pretrained(
            loader, name, dtype=dtype, device_map=device, output_loading_info=True
        )
    # transformers fills missing weights at random, which would give meaningless scores.
    if missing := report["missing_keys"]:
        raise PhaseError(f"{name} is not a {type(model).__name__}: it has no weights for {min(missing)}.")
    return model.eval().requires_grad_(False)


def load_causal(name: str, dtype: torch.dtype | str, device: torch.device) -> Any:
    """Load a model that predicts the next token, whether or not it can also see images."""
    config = _from_pretrained(transformers.AutoConfig, name)
    loader: Any = transformers.AutoModelForCausalLM
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder:
        with_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        loader = transformers.AutoModelForImageTextToText if with_images else loader
    return load_weights(loader, name, dtype, device)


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
