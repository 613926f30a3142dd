"""Swapping a model's layers for their fused forms, for as long as a cell runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from prereg.llm.models.acceleration.fused import gated_mlp, norms, rotary
from prereg.llm.models.acceleration.fused.replacing import replaced
from prereg.llm.models.acceleration.fused.siblings import Siblings, linear_children

Forward = Callable[[Any, torch.Tensor], torch.Tensor]


@contextmanager
def fused_layers(model: Any, *, for_training: bool = False) -> Iterator[None]:
    """Replace each layer's `forward` that has a faster equivalent, until the block ends."""
    is_training_on_gpu = for_training and model.device.type == "cuda"
    norm_formulas: dict[tuple[object, ...], Forward | None] = {}
    with ExitStack() as stack:
        for layer in model.modules():
            if "forward" in vars(layer):
                continue  # This is accelerate's hook, which brings a spread model's states to its GPU.
            forward: Forward | None = None
            if is_training_on_gpu and gated_mlp.is_swiglu(layer):
                forward = gated_mlp.forward
            elif type(layer).__name__.endswith("RMSNorm"):
                # Gemma 4 has norms with and without a weight, which print alike.
                kind = (type(layer), repr(layer), *layer.state_dict())
                if kind not in norm_formulas:
                    norm_formulas[kind] = norms.matching_formula(layer)
                forward = norm_formulas[kind]
            if forward:
                stack.enter_context(replaced(layer, "forward", partial(forward, layer)))
            if not for_training and len(children := linear_children(layer)) > 1:
                siblings = Siblings(children)
                for child in children:
                    stack.enter_context(replaced(child, "forward", partial(siblings.forward, child)))
        for name in {type(layer).__module__ for layer in model.modules()}:
            source = sys.modules[name]
            usual = getattr(source, rotary.FUNCTION_NAME, None)
            if usual and rotary.rotates_halves(usual):
                stack.enter_context(
                    replaced(source, rotary.FUNCTION_NAME, partial(rotary.rotate_both, usual))
                )
        yield
