"""The SwiGLU layer, `down(silu(gate(x)) * up(x))`, whose middle is a model's widest activation.

On a GPU, torch's jiterator makes one kernel of each formula here, in a fraction of a second. That pays only
in training, where it also saves the memory of `silu(gate(x))`.
"""

import copy
import inspect
from typing import Any

import torch
import torch.nn.functional as F
from torch.cuda import jiterator

_PARTS = {"gate_proj", "up_proj", "down_proj", "act_fn"}
_FORWARD = """
template <typename T> T swiglu(T gate, T up) { return gate / (T(1) + ::exp(-gate)) * up; }
"""
_BACKWARD = """
template <typename T> void swiglu_backward(T gradient, T gate, T up, T& gate_gradient, T& up_gradient) {
    T sigmoid = T(1) / (T(1) + ::exp(-gate));
    gate_gradient = gradient * up * sigmoid * (T(1) + gate * (T(1) - sigmoid));
    up_gradient = gradient * gate * sigmoid;
}
"""


@torch.no_grad()
def is_swiglu(layer: torch.nn.Module) -> bool:
    """Return whether the layer's own code gives the formula above, with stand-ins for its three matrices."""
    parts = dict(layer.named_children())
    if parts.keys() != _PARTS or len(inspect.signature(layer.forward).parameters) != 1:
        return False
    sample = copy.copy(layer)
    identity = torch.nn.Identity()
    sample._modules = {**parts, "gate_proj": identity, "up_proj": torch.nn.Softplus(), "down_proj": identity}
    # The range is wide because some models clamp large values.
    inputs = torch.linspace(-1000, 1000, 2001).view(1, 1, -1)
    try:
        return torch.allclose(sample(inputs), F.silu(inputs) * F.softplus(inputs))
    except (AttributeError, RuntimeError):
        return False  # It does more with its matrices than to call them.


def forward(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """Return what the layer's own code would."""
    gated = _Gating.apply(layer.gate_proj(inputs), layer.up_proj(inputs))  # type: ignore[no-untyped-call]
    outputs: torch.Tensor = layer.down_proj(gated)
    return outputs


class _Gating(torch.autograd.Function):
    """This is `silu(gate) * up`, on a GPU."""

    @staticmethod
    def forward(context: Any, gate: torch.Tensor, up: torch.Tensor) -> Any:
        context.save_for_backward(gate, up)
        return jiterator._create_jit_fn(_FORWARD)(gate, up)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        kernel = jiterator._create_multi_output_jit_fn(_BACKWARD, num_outputs=2)
        return tuple(kernel(gradient, *context.saved_tensors))
