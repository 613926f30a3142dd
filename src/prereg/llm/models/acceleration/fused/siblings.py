"""Linear layers that read the same input, as those for queries, keys and values do, run side by side.

Which layers do so is learned from the model's first pass. From then on, a call of the first computes them
all, and the others hand over their outputs when they are called with that very tensor. A model that can be
trained never changes such a tensor in between, since the first layer's gradient needs it.
"""

import weakref
from collections.abc import Callable
from functools import partial

import torch
from torch.nn import Module

from prereg.llm.models.acceleration.cuda_graphs import side_by_side


def linear_children(parent: Module) -> list[Module]:
    """Return the parent's own linear layers, with or without an adapter."""
    children = parent.children()
    return [child for child in children if type(getattr(child, "base_layer", child)) is torch.nn.Linear]


class Siblings:
    """Siblings are the linear layers of one parent."""

    def __init__(self, layers: list[Module]) -> None:
        self._usual_forward = {layer: layer.forward for layer in layers}
        self._group_led_by = {layer: [layer] for layer in layers}
        self._latest_input: Callable[[], torch.Tensor | None] = lambda: None
        self._latest_group: list[Module] = []
        self._outputs: dict[Module, torch.Tensor] = {}

    def forward(self, layer: Module, inputs: torch.Tensor) -> torch.Tensor:
        """Return what the layer's own `forward` would."""
        if inputs is not self._latest_input():
            self._latest_input = weakref.ref(inputs)
            self._latest_group = self._group_led_by[layer]
            steps = [partial(self._usual_forward[member], inputs) for member in self._latest_group]
            self._outputs = dict(zip(self._latest_group, side_by_side(*steps), strict=True))
        if layer in self._outputs:
            return self._outputs.pop(layer)
        if layer not in self._latest_group:
            self._latest_group.append(layer)
        outputs: torch.Tensor = self._usual_forward[layer](inputs)
        return outputs
