"""A float32 model scored with 16-bit matrix products, arranged to lose as little as they can.

Rounding is relative, so what is rounded is kept small: each product sees its input less a typical
one, whose share is added back in float32. Norms, the residual stream and sums stay in float32.
"""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from transformers.pytorch_utils import Conv1D

from prereg.llm.models.batching import Tokens
from prereg.llm.models.scoring.likelihood import Scorer, picked

_ALIGNMENT = 64  # a head of 50,257 rows misses the fast matrix kernels


def fast_type(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.float16
    has = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if has else None


class LoweredScorer(Scorer):
    """`typical` is a sequence of ordinary text. The model must have a plain head."""

    @torch.no_grad()
    def __init__(self, model: Any, low: torch.dtype, typical: Tokens) -> None:
        super().__init__(model)
        self.low = low
        body, head = model.base_model, model.get_output_embeddings()
        linear = [module for module in body.modules() if isinstance(module, torch.nn.Linear | Conv1D)]
        states, inputs = _inputs_of(body, linear, torch.tensor([typical], device=self.device))
        shared: dict[int, Any] = {id(weight): weight for weight in body.parameters()}
        self._centred: list[_Centred] = []
        if low == torch.float16:  # it has three more bits, and needs no care but at the head
            weights = (weight for module in linear for weight in module.parameters())
            shared.update({id(w): torch.nn.Parameter(w.to(low), requires_grad=False) for w in weights})
        else:
            self._centred = [_Centred(module, mean, low) for module, mean in inputs.items()]
            shared.update({id(layer.exact): layer for layer in self._centred})
        # Given as already copied, these take the places of the originals.
        self._body = copy.deepcopy(body, shared)
        # Neither taking the mean row from every row, nor a constant from every logit, changes a probability.
        self._weight, self._mean = head.weight - head.weight.mean(0), states.mean(0)
        bias = F.linear(self._mean, self._weight, head.bias)
        self._bias = bias - (F.linear(states - self._mean, self._weight, bias)).logsumexp(-1).mean()
        extra = -len(bias) % _ALIGNMENT
        self._head = (
            F.pad(self._weight, (0, 0, 0, extra)).to(low),
            F.pad(self._bias, (0, extra), value=-1e4).to(low),
        )

    def states(self, ids: torch.Tensor, lead: int) -> torch.Tensor:
        for layer in self._centred:
            layer.lead = lead
        with torch.autocast(self.device.type, self.low, enabled=self.low == torch.float16):
            found: torch.Tensor = self._body(ids, use_cache=False)[0]
        return found

    def of_targets(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        states = states - self._mean
        logits = F.linear(states.to(self.low), *self._head)
        found = picked(logits, targets)
        # The target's own logit matters most, so its rounding is taken out again.
        exact = (states * self._weight[targets]).sum(-1) + self._bias[targets]
        error = exact - logits.gather(1, targets[:, None])[:, 0]
        return torch.add(found, error - (found.exp() * error.expm1()).log1p())


def _inputs_of(
    body: Any, modules: list[Any], ids: torch.Tensor
) -> tuple[torch.Tensor, dict[torch.nn.Module, torch.Tensor]]:
    """The last states, and each module's mean input. The first position is unlike all others."""
    means = {}

    def keep(module: torch.nn.Module, given: tuple[torch.Tensor, ...]) -> None:
        means[module] = given[0].flatten(0, -2)[1:].mean(0).nan_to_num()

    hooks = [module.register_forward_pre_hook(keep) for module in modules]
    states = body(ids, use_cache=False)[0][0, 1:]
    for hook in hooks:
        hook.remove()
    return states, means


class _Centred(torch.nn.Module):
    """The tokens that all rows begin with are done once and exactly: an error there would bias every text."""

    def __init__(self, exact: Any, mean: torch.Tensor, low: torch.dtype) -> None:
        super().__init__()
        self.exact, self.mean, self.offset, self.lead = exact, mean, exact(mean), 0
        self.weight = exact.weight
        self.lowered = (exact.weight.T if isinstance(exact, Conv1D) else exact.weight).to(low).contiguous()

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        lead = self.lead if given.dim() == 3 else 0
        found = given.new_empty((*given.shape[:-1], len(self.offset)))
        rest = found[..., lead:, :]
        rest.copy_(F.linear((given[..., lead:, :] - self.mean).to(self.lowered.dtype), self.lowered))
        rest += self.offset
        if lead:
            found[:, :lead] = self.exact(given[0, :lead])
        return found
