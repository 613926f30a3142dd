"""Running a model under the commonest kind of adapter, without putting peft's layers into it.

Making, filling and removing those layers takes half a second in a 7B model, which can be a sixth of a cell.
An adapter that is in any way unusual is left to peft, and so is saying what is wrong with one.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from peft.tuners.tuners_utils import check_target_module_exists
from safetensors.torch import load_file

from prereg.llm.models.acceleration.fused.lora import infer
from prereg.llm.models.acceleration.fused.replacing import replaced

_UNDERSTOOD_OPTIONS = {
    "auto_mapping",
    "exclude_modules",
    "inference_mode",
    "init_lora_weights",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_dropout",
    "peft_version",
    "r",
    "revision",
    "target_modules",
    "task_type",
    "use_rslora",
}
"""A plain adapter has the default of every other option, including any that peft has yet to gain."""


class Update(torch.nn.Module):
    """An update adds `scale * inputs @ down.T @ up.T` to a linear layer's outputs."""

    def __init__(self, down: torch.Tensor, up: torch.Tensor, scale: float) -> None:
        super().__init__()
        self.down = torch.nn.Buffer(down)
        self.up = torch.nn.Buffer(up)
        self.scale = scale


def read_updates(model: Any, config: Any, file: Path) -> dict[torch.nn.Linear, Update]:
    """Return the update of each layer that the adapter targets, or nothing if the adapter is not plain."""
    defaults = LoraConfig().to_dict()
    changed = {option for option, value in config.to_dict().items() if value != defaults[option]}
    if not changed <= _UNDERSTOOD_OPTIONS or not config.target_modules or not file.exists():
        return {}
    weights = load_file(file)
    updates = {}
    for name, layer in model.named_modules():
        if not check_target_module_exists(config, name):
            continue
        down = weights.pop(f"base_model.model.{name}.lora_A.weight", None)
        up = weights.pop(f"base_model.model.{name}.lora_B.weight", None)
        # A layer of a spread model has accelerate's hook as its own `forward`.
        if down is None or up is None or type(layer) is not torch.nn.Linear or "forward" in vars(layer):
            return {}
        if (down.shape, up.shape) != ((config.r, layer.in_features), (layer.out_features, config.r)):
            return {}
        scale = config.lora_alpha / (math.sqrt(config.r) if config.use_rslora else config.r)
        updates[layer] = Update(_like(layer.weight, down), _like(layer.weight, up), scale)
    return {} if weights else updates


@contextmanager
def updated_layers(updates: dict[torch.nn.Linear, Update]) -> Iterator[None]:
    """Have each layer add its update, until the block ends."""
    with ExitStack() as stack:
        for layer, update in updates.items():
            layer.update = update  # As a part of the model, it counts towards the model's memory.
            stack.callback(delattr, layer, "update")
            forward = partial(infer, layer, update.down, update.up, update.scale)
            stack.enter_context(replaced(layer, "forward", forward))
        yield


def _like(weight: torch.Tensor, stored: torch.Tensor) -> torch.Tensor:
    """Return a copy of what is mapped from the file, with the weight's precision and device."""
    return stored.to(weight.dtype, copy=True).to(weight.device)
