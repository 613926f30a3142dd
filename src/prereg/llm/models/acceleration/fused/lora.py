"""A linear layer with LoRA.

In bfloat16 a small update is easily rounded away. That happens if it is merged into the weights, and also if
it is added to an output that is already rounded, as peft does. So the frozen layer's output and the adapter's
are added in float32, and only their sum is rounded. Training alone may round as peft and trl do.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from peft.tuners.lora import Linear as LoraLinear

from prereg.llm.models.acceleration.cuda_graphs import is_recording, side_by_side
from prereg.llm.models.acceleration.fused.replacing import replaced

_ADAPTER = "default"
"""This is peft's name for a model's only adapter."""
_FEW_ROWS = 64
"""With up to so many rows a GPU has room to spare, and outputs in float32 cost it little."""


@contextmanager
def fused_lora(model: torch.nn.Module) -> Iterator[None]:
    """Have peft's plain LoRA layers in the model use `forward`, until the block ends."""
    with ExitStack() as stack:
        for layer in filter(_is_plain_lora, model.modules()):
            stack.enter_context(replaced(layer, "forward", partial(forward, layer)))
        yield


def _is_plain_lora(layer: Any) -> bool:
    """Return whether this is a linear layer with LoRA, and with no variant of it such as DoRA."""
    if type(layer) is not LoraLinear or type(layer.base_layer) is not torch.nn.Linear:
        return False
    return not layer.lora_variant and layer.lora_B[_ADAPTER].bias is None


def forward(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """Return what peft's layer would."""
    frozen = layer.base_layer
    down = layer.lora_A[_ADAPTER].weight
    up = layer.lora_B[_ADAPTER].weight
    scale = layer.scaling[_ADAPTER]
    if not torch.is_grad_enabled():
        return infer(frozen, down, up, scale, inputs)
    dropout = getattr(layer.lora_dropout[_ADAPTER], "p", 0.0) if layer.training else 0.0
    product: Any = _LoraProduct.apply
    outputs: torch.Tensor = product(_rows_for(frozen, inputs), down, up, frozen, scale, dropout)
    return outputs.view(*inputs.shape[:-1], -1)


def infer(
    frozen: torch.nn.Linear, down: torch.Tensor, up: torch.Tensor, scale: float, inputs: torch.Tensor
) -> torch.Tensor:
    """Return `frozen(inputs) + scale * inputs @ down.T @ up.T`, where no gradient is needed."""
    rows = _rows_for(frozen, inputs)
    if len(rows) <= _FEW_ROWS and is_recording():
        outputs = _sum_side_by_side(rows, down, up, frozen.weight, scale)
    else:
        # The factor of 2 is exact. With a `beta` of 1, cuBLAS may round the product before it adds.
        half_update = _scaled_product(rows, down.T, scale / 2) @ up.T
        outputs = half_update.addmm_(rows, frozen.weight.T, beta=2)
    if frozen.bias is not None:
        outputs += frozen.bias
    return outputs.view(*inputs.shape[:-1], frozen.out_features)


def _rows_for(frozen: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    return inputs.reshape(-1, frozen.in_features).to(frozen.weight.dtype)


def _sum_side_by_side(
    rows: torch.Tensor, down: torch.Tensor, up: torch.Tensor, weight: torch.Tensor, scale: float
) -> torch.Tensor:
    """Compute the update while the frozen product runs, and round only their sum."""
    product, update = side_by_side(
        lambda: torch.mm(rows, weight.T, out_dtype=torch.float32), lambda: rows @ down.T @ up.T
    )
    return torch.add(product, update, alpha=scale, out=torch.empty_like(update))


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
        outputs = F.linear(low_rank, up, frozen.bias).addmm_(rows, frozen.weight.T)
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
