"""RMS norms, which transformers writes out in eight steps, and torch can do in one."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from prereg.llm.models.devices import CPU


@torch.no_grad()
def matching_formula(norm: Any) -> Callable[[Any, torch.Tensor], torch.Tensor] | None:
    """Return the formula that gives what the norm's own code gives, or None if neither does."""
    has_one_input = len(inspect.signature(norm.forward).parameters) == 1
    if not has_one_input or list(norm.state_dict()) != ["weight"] or _epsilon(norm) is None:
        return None
    sample = copy.deepcopy(norm).to(CPU, torch.float32)
    generator = torch.Generator().manual_seed(0)
    sample.weight.normal_(generator=generator)
    # The inputs are small so that the epsilon matters.
    inputs = 0.01 * torch.randn(2, 3, *sample.weight.shape, generator=generator)
    expected = sample(inputs)
    for formula in (_scale_by_weight, _scale_by_one_plus_weight):
        if torch.allclose(formula(sample, inputs), expected, atol=1e-5):
            return formula
    return None


def _scale_by_weight(norm: Any, inputs: torch.Tensor) -> torch.Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        return F.rms_norm(inputs, norm.weight.shape, norm.weight.to(inputs.dtype), _epsilon(norm))


def _scale_by_one_plus_weight(norm: Any, inputs: torch.Tensor) -> torch.Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        normalised = F.rms_norm(inputs, norm.weight.shape, None, _epsilon(norm))
        # Adding 1 to the weight first would round it, in the same way for every token.
        return torch.addcmul(normalised, normalised, norm.weight)


def _epsilon(norm: Any) -> float | None:
    return getattr(norm, "eps", getattr(norm, "variance_epsilon", None))
