"""What vLLM cannot serve as transformers would. This is known without importing it."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open

from prereg.llm.models.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, PLAIN_INITIALISATIONS
from prereg.llm.models.generation.engine import EngineSetup
from prereg.llm.models.loading import load_skeleton
from prereg.llm.settings.model import MAX_VLLM_TEMPERATURE

_RANK_LIMITS = (64, 128, 256, 320, 512)
"""vLLM allows these and smaller ones. Starting at 64 lets most studies' cells share one running vLLM."""
_UNSERVED_OPTIONS = (
    "alora_invocation_tokens",
    "alpha_pattern",
    "layer_replication",
    "lora_bias",
    "modules_to_save",
    "rank_pattern",
    "target_parameters",
    "trainable_token_indices",
    "use_dora",
)
"""Some versions of vLLM reject these options of peft, and others pass over them."""


def unserved_part(setup: EngineSetup) -> str | None:
    """Return the words for what vLLM would reject or leave out of this cell, or None if it serves it all."""
    if setup.sampling.temperature > MAX_VLLM_TEMPERATURE:
        return f"a temperature above {MAX_VLLM_TEMPERATURE}"
    if not setup.adapter:
        return None
    if not (setup.adapter / ADAPTER_CONFIG).exists():
        return f"an adapter with no {ADAPTER_CONFIG}"
    config = json.loads((setup.adapter / ADAPTER_CONFIG).read_bytes())
    if config.get("peft_type") != "LORA":
        return "an adapter that is not LoRA"
    if config["r"] > _RANK_LIMITS[-1]:
        return f"an adapter of a rank above {_RANK_LIMITS[-1]}"
    for option in _UNSERVED_OPTIONS:
        if config.get(option):
            return f"an adapter with {option}"
    if config.get("init_lora_weights", True) not in PLAIN_INITIALISATIONS:
        return f"an adapter with init_lora_weights {config['init_lora_weights']}"
    return unserved_weight(setup.adapter / ADAPTER_WEIGHTS, setup.model.model or "")


def unserved_weight(file: Path, model: str) -> str | None:
    """Return the words for a weight in an adapter's file that vLLM would leave out of this model, or None."""
    if not file.exists():
        return f"an adapter with no {ADAPTER_WEIGHTS}"
    with safe_open(file, "pt") as weights:
        names = weights.keys()
    own_weights = dict(load_skeleton(model).named_parameters())
    for full_name in names:
        name = full_name.removeprefix("base_model.model.")
        is_of_block = any(part.isdecimal() for part in name.split("."))
        # vLLM only logs that it ignores LoRA on the embeddings or the head, which are in no block.
        if not is_of_block or not name.endswith((".lora_A.weight", ".lora_B.weight")):
            return f"an adapter with the weight {name}"
        # vLLM passes in silence over LoRA that is not named as the saved model's layers are. That is so of
        # Qwen3.5, whose text model transformers trains apart from its vision tower.
        if f"{name.rpartition('.lora_')[0]}.weight" not in own_weights:
            return f"an adapter with the weight {name}, whose layer the saved model names otherwise"
    return None


def rank_limit(adapter: Path | None) -> int:
    """Return the smallest of vLLM's limits that admits an adapter which it can serve."""
    rank = json.loads((adapter / ADAPTER_CONFIG).read_bytes())["r"] if adapter else 0
    return next(limit for limit in _RANK_LIMITS if rank <= limit)


def gpus_to_split_over(config: Any, visible_count: int) -> int:
    """Return the most of the visible GPUs among which vLLM can share out a model's attention heads."""
    heads = config.num_attention_heads
    cached_heads = getattr(config, "num_key_value_heads", None) or heads
    for count in range(visible_count, 1, -1):
        if heads % count == 0 and (cached_heads % count == 0 or count % cached_heads == 0):
            return count
    return 1
