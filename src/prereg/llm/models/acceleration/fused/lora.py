"""A linear layer with LoRA.

The adapter is never merged into the weights, where bfloat16 would round a small update away. Its product is
added to the frozen layer's inside one matrix product, which rounds the sum once where peft rounds each part.
"""

from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear

_ADAPTER = "default"
"""This is peft's name for a model's only adapter."""


def is_plain_lora(layer: Any) -> bool:
    """Return whether this is a linear layer with LoRA, and with no variant of it such as DoRA."""
    if type(layer) is not LoraLinear or type(layer.base_layer) is not torch.nn.Linear:
        return False
    return not layer.lora_variant and layer.lora_B[_ADAPTER].bias is None


def forward(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """Return what peft's layer would."""
    frozen = layer.base_layer
    dropout = getattr(layer.lora_dropout[_ADAPTER], "p", 0.0) if layer.training else 0.0
    outputs: torch.Tensor = _LoraProduct.apply(
        inputs.reshape(-1, inputs.shape[-1]).to(frozen.weight.dtype),
        layer.lora_A[_ADAPTER].weight,
        layer.lora_B[_ADAPTER].weight,
        frozen,
        layer.scaling[_ADAPTER],
        dropout,
    )
    return outputs.view(*inputs.shape[:-1], -1)


class _LoraProduct(torch.autograd.Function):
    """This is `frozen(rows) + scale * dropout(rows) @ down.T @ up.T`.

    Its gradient is written out because autograd would add the two parts of the rows' in a pass of its own.
    """

    @staticmethod
    def forward(
        context: Any,
        rows: torch.Tensor,
        down: torch.Tensor,
        up: torch.Tensor,
        frozen: torch.nn.Linear,
        scale: float,
        dropout: float,
    ) -> torch.Tensor:
        down = down.to(rows.dtype)
        up = up.to(rows.dtype)
        kept_rows, is_kept = torch.native_dropout(rows, dropout, train=True) if dropout else (rows, None)
        low_rank = _scaled_product(kept_rows, down.T, scale)
        outputs = (low_rank @ up.T).addmm_(rows, frozen.weight.T)
        if frozen.bias is not None:
            outputs += frozen.bias
        context.save_for_backward(kept_rows, is_kept, low_rank, down, up, frozen.weight)
        context.scale = scale
        context.dropout = dropout
        return outputs

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        kept_rows, is_kept, low_rank, down, up, weight = context.saved_tensors
        low_rank_gradient = _scaled_product(gradient, up, context.scale)
        rows_gradient = None
        if context.needs_input_grad[0]:
            rows_gradient = low_rank_gradient @ down
            if is_kept is not None:
                factor = 1 / (1 - context.dropout)
                rows_gradient = torch.ops.aten.native_dropout_backward(rows_gradient, is_kept, factor)
            rows_gradient.addmm_(gradient, weight)
        return rows_gradient, low_rank_gradient.T @ kept_rows, gradient.T @ low_rank, None, None, None


def _scaled_product(left: torch.Tensor, right: torch.Tensor, scale: float) -> torch.Tensor:
    """Return `scale * left @ right` from one kernel. With a `beta` of 0, the empty tensor is not read."""
    return left.new_empty(len(left), right.shape[1]).addmm_(left, right, beta=0, alpha=scale)
