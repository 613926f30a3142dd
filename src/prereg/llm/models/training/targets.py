"""Choosing the layers that get LoRA.

Only the text model is adapted. A vision or audio tower never runs on a chat, so it would learn nothing.
"""

import re
from typing import Any

import torch

from prereg.llm.models.loading import text_model
from prereg.llm.settings.training import ALL_LINEAR, ExampleSettings
from prereg.plugins import PhaseError


def lora_targets(model: Any, settings: ExampleSettings) -> dict[str, Any]:
    """Return the arguments of peft's LoraConfig that say what is adapted.

    Raises PhaseError if one of `modules` matches nothing, or the experts would need dropout.
    """
    inner = text_model(model)
    prefix = _name_of(inner, model)
    experts = _fused_experts(inner, prefix)
    targets: dict[str, Any] = {}
    if settings.lora_modules == [ALL_LINEAR]:
        targets["target_modules"] = ALL_LINEAR
        if inner is not model.base_model:
            targets["exclude_modules"] = rf"(?!{re.escape(prefix)}\.).*"
    else:
        layers = [name for name, layer in inner.named_modules(prefix=prefix) if not any(layer.children())]
        chosen = _matching([*layers, *experts], head_name(model), settings)
        targets["target_modules"] = [name for name in chosen if name not in experts]
        experts = [name for name in chosen if name in experts]
    if experts and settings.dropout:
        advice = "Set `dropout: 0`, or list other layers under `modules`, such as q_proj and v_proj."
        raise PhaseError(f"peft has no dropout for the experts of {settings.model}. {advice}")
    return {**targets, "target_parameters": experts or None}


def head_name(model: Any) -> str:
    """Return the name of the model's output head among its layers."""
    return _name_of(model.get_output_embeddings(), model)


def _name_of(part: torch.nn.Module, model: Any) -> str:
    return str(next(name for name, layer in model.named_modules() if layer is part))


def _fused_experts(inner: Any, prefix: str) -> list[str]:
    """Return the names of the weights that each stack one linear layer of all of a mixture's experts."""
    names = []
    for name, weight in inner.named_parameters(prefix=prefix):
        if weight.dim() == 3 and ".experts." in name:
            names.append(name)
    return names


def _matching(names: list[str], head: str, settings: ExampleSettings) -> list[str]:
    """Return the names that end in one of `modules`, or match one as a pattern. The head must be named."""
    chosen = set()
    for wanted in settings.lora_modules:
        pattern = re.compile(rf"(.*\.)?({wanted})")
        matches = [name for name in names if pattern.fullmatch(name)]
        if f".{head}".endswith(f".{wanted}"):
            matches.append(head)
        # peft is content if any one name matches, so it would pass over a misspelt one in silence.
        if not matches:
            raise PhaseError(f"modules: the text model of {settings.model} has no layer called {wanted}.")
        chosen.update(matches)
    return sorted(chosen)
