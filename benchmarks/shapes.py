"""Models with the shapes of real ones and random weights, which take as long to run and need no download."""

import os
from pathlib import Path
from unittest.mock import patch

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
DTYPE = torch.bfloat16 if ON_GPU else torch.float32
BYTES_A_SECOND = 3.0e12
OPERATIONS_A_SECOND = 798e12
"""These two were measured on an H100, with a large copy and a large bfloat16 matrix product."""

_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
)
SHAPES = {
    "Qwen2.5-7B": ("qwen2", (152_064, 3584, 18_944, 28, 28, 4, 128), {}),
    "Qwen3-14B": ("qwen3", (151_936, 5120, 17_408, 40, 40, 8, 128), {}),
    "Gemma-3-27B": ("gemma3_text", (262_208, 5376, 21_504, 62, 32, 16, 128), {"sliding_window": 1024}),
}
_GEMMA_TOWER = {
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_hidden_layers": 27,
    "num_attention_heads": 16,
    "image_size": 896,
    "patch_size": 14,
    "vision_use_head": False,
}
_REHEARSAL_SIZES = (49_152, 32, 64, 2, 4, 2, 8)
"""Without a GPU every model has these sizes, which shows only that a script works."""


def config_of(shape, *, full_size=ON_GPU):
    kind, sizes, options = SHAPES[shape]
    sizes = dict(zip(_SIZES, sizes if full_size else _REHEARSAL_SIZES, strict=True))
    return AutoConfig.for_model(kind, eos_token_id=2, **sizes, **options)


def with_tower(config, *, full_size=ON_GPU):
    """Return a text model's configuration with the vision tower that its checkpoint has, if it has one."""
    if config.model_type != "gemma3_text":
        return config
    tower = {**_GEMMA_TOWER, **({} if full_size else {"num_hidden_layers": 1})}
    return AutoConfig.for_model("gemma3", text_config=config, vision_config=tower)


def random_weights(shape):
    """Return a model of this shape, with the same weights every time."""
    torch.manual_seed(0)
    with DEVICE:
        model = AutoModelForCausalLM.from_config(config_of(shape), dtype=DTYPE)
    return model.eval().requires_grad_(False)


def model_folder(shape, tokenizer):
    """Save all of a model but its weights, and return its name for a plan."""
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(shape)
    return f"./{shape}"


def loading(model):
    """Return a context in which prereg is given this model in place of reading weights from a folder."""
    return patch("prereg.llm.models.patching.load_causal", lambda *_: model)


def matrix_sizes(model):
    """Return how many weights a token is multiplied by in the model's body, and how many in its head."""
    body = sum(weight.numel() for weight in model.base_model.layers.parameters())
    return body, model.get_output_embeddings().weight.numel()


def name_or_path(name):
    """Return a tokenizer's name, or its folder in a form that survives a change of directory."""
    return os.path.abspath(name) if Path(name).is_dir() else name
