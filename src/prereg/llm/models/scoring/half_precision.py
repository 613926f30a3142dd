"""Scoring with a float32 model in 16-bit matrix products, which are arranged to lose as little as they can.

Rounding is relative, so what is rounded is kept small: a product sees its input less a typical one, whose
share is added back in float32. In bfloat16 that is done for every product, and all else stays in float32.
float16 has three more bits, and needs it only at the head.
"""

import copy
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from transformers import DynamicCache
from transformers.pytorch_utils import Conv1D

from prereg.llm.models.batching import Tokens
from prereg.llm.models.scoring.likelihood import LikelihoodScorer

_BLOCK_SIZE = 512
"""The head is padded to whole blocks of so many rows. One of 50,257 also misses the fast matrix kernels."""
_PADDING_LOGIT = -1e4


def fast_dtype(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that this device multiplies faster than float32, or None if it has none."""
    if device.type == "cuda":
        return torch.float16
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        return torch.bfloat16
    return None


class HalfPrecisionScorer(LikelihoodScorer):
    """This scorer works on a 16-bit copy of the model's matrices. The model must have a plain head."""

    @torch.no_grad()
    def __init__(self, model: Any, dtype: torch.dtype, typical_text: Tokens) -> None:
        super().__init__(model)
        self.dtype = dtype
        body = model.base_model
        layers = [module for module in body.modules() if isinstance(module, torch.nn.Linear | Conv1D)]
        ids = torch.tensor([typical_text], device=self.device)
        typical_states, mean_inputs = _observe_inputs(body, layers, ids)
        self._centred_layers: list[_CentredLinear] = []
        replacements: dict[int, Any] = {}
        if dtype == torch.float16:
            for weight in body.parameters():
                replacements[id(weight)] = torch.nn.Parameter(weight.to(dtype), requires_grad=False)
        else:
            for exact, mean_input in mean_inputs.items():
                centred = _CentredLinear(exact, mean_input, dtype)
                self._centred_layers.append(centred)
                replacements[id(exact)] = centred
        self._half_body = _copy_replacing(body, replacements)
        if self.device.type == "cuda":
            _fuse_gelu_into_products(self._half_body)
        self._head = _CentredHead(model.get_output_embeddings(), typical_states, dtype)

    def last_states(self, ids: torch.Tensor, shared_length: int) -> torch.Tensor:
        for layer in self._centred_layers:
            layer.shared_length = shared_length
        cache = _ForgetfulCache(config=self.model.config)
        states: torch.Tensor = self._half_body(ids, cache=cache, use_cache=False)[0]
        return states

    def score_targets(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self._head.score_targets(states, targets)


def _observe_inputs(
    body: Any, layers: list[Any], ids: torch.Tensor
) -> tuple[torch.Tensor, dict[torch.nn.Module, torch.Tensor]]:
    """Run one sequence, and return its last states and the mean input of each of these layers.

    Both leave out the first position, which is unlike all the others.
    """
    mean_inputs = {}

    def record_mean(layer: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        mean_inputs[layer] = inputs[0].flatten(0, -2)[1:].mean(0).nan_to_num()

    hooks = [layer.register_forward_pre_hook(record_mean) for layer in layers]
    states = body(ids, use_cache=False)[0][0, 1:]
    for hook in hooks:
        hook.remove()
    return states, mean_inputs


def _copy_replacing(body: Any, replacements: dict[int, Any]) -> Any:
    """Return a copy of the model that has these parts replaced, by `id`, and shares all other weights."""
    # `deepcopy` takes whatever its memo holds as already copied.
    memo = {id(weight): weight for weight in body.parameters()}
    memo.update(replacements)
    return copy.deepcopy(body, memo)


def _fuse_gelu_into_products(body: Any) -> None:
    """Have cuBLAS apply GPT-2's GELU as it writes the product before it, which saves a pass over memory."""
    for layer in list(body.modules()):
        if type(layer).__name__ == "GPT2MLP" and getattr(layer.act, "approximate", None) == "tanh":
            layer.c_fc.forward = partial(_gelu_of_product, layer.c_fc)
            layer.act = torch.nn.Identity()


def _gelu_of_product(layer: Conv1D, inputs: torch.Tensor) -> torch.Tensor:
    outputs = torch._addmm_activation(layer.bias, inputs.flatten(0, -2), layer.weight, use_gelu=True)
    return outputs.view(*inputs.shape[:-1], -1)


class _ForgetfulCache(DynamicCache):
    """This cache keeps nothing. Given none, transformers waits for the GPU, to look for packed texts."""

    def update(self, key_states: Any, value_states: Any, *_: Any, **__: Any) -> Any:
        return key_states, value_states


class _CentredLinear(torch.nn.Module):
    """This linear layer multiplies in 16 bits only the difference between its input and a typical one."""

    def __init__(self, exact: Any, mean_input: torch.Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.exact = exact
        self.mean_input = mean_input
        self.mean_output = exact(mean_input)
        self.shared_length = 0
        self.weight = exact.weight  # Some models look at a layer's weight, for its type or device.
        matrix = exact.weight.T if isinstance(exact, Conv1D) else exact.weight
        self.half_weight = matrix.to(dtype).contiguous()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        shared = self.shared_length if inputs.dim() == 3 else 0
        outputs = inputs.new_empty((*inputs.shape[:-1], len(self.mean_output)))
        centred = (inputs[..., shared:, :] - self.mean_input).to(self.half_weight.dtype)
        unshared_outputs = outputs[..., shared:, :]
        unshared_outputs.copy_(F.linear(centred, self.half_weight))
        unshared_outputs += self.mean_output
        if shared:
            # The tokens that all rows begin with are done once and exactly. An error there biases every text.
            outputs[:, :shared] = self.exact(inputs[0, :shared])
        return outputs


class _CentredHead:
    """This is the output head in 16 bits, shifted so that its logits are small.

    Neither taking the mean row from every row, nor a constant from every logit, changes a probability.
    """

    def __init__(self, head: Any, typical_states: torch.Tensor, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._weight = head.weight - head.weight.mean(0)
        self._mean_state = typical_states.mean(0)
        bias = F.linear(self._mean_state, self._weight, head.bias)
        typical_logits = F.linear(typical_states - self._mean_state, self._weight, bias)
        self._bias = bias - typical_logits.logsumexp(-1).mean()
        padding = -len(bias) % _BLOCK_SIZE
        self._half_weight = F.pad(self._weight, (0, 0, 0, padding)).to(dtype)
        self._half_bias = F.pad(self._bias, (0, padding), value=_PADDING_LOGIT).to(dtype)

    def score_targets(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the log-probability that each state gives to its target token."""
        centred = states - self._mean_state
        logits = F.linear(centred.to(self._dtype), self._half_weight, self._half_bias)
        rounded_logits = logits.gather(1, targets[:, None])[:, 0]
        rounded = rounded_logits - _log_sum_exp(logits)
        # The target's own logit matters most, so its rounding is taken out again. Raising that logit by
        # `error` raises the softmax's denominator by the factor 1 + p * (exp(error) - 1).
        exact_logits = (centred * self._weight[targets]).sum(-1) + self._bias[targets]
        error = exact_logits - rounded_logits
        return torch.add(rounded, error - (rounded.exp() * error.expm1()).log1p())


def _log_sum_exp(logits: torch.Tensor) -> torch.Tensor:
    """Return each row's log-sum-exp in float32, from the softmax of its blocks.

    A GPU reads a block once, and a whole row three times. `torch.logsumexp` takes more passes still.
    """
    blocks = logits.unflatten(1, (-1, _BLOCK_SIZE))
    of_blocks = blocks[:, :, 0] - blocks.log_softmax(2, dtype=torch.float32)[:, :, 0]
    return torch.logsumexp(of_blocks, 1)
