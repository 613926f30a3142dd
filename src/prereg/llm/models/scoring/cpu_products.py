"""Doing a model's float32 matrix products with the faster of torch's two libraries for the processor.

torch gives them to MKL, which uses AVX-512 only on Intel's processors. oneDNN uses it wherever it is there,
and is twice as fast on an AMD EPYC. The products stay in float32, and differ only by rounding.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


def fast_products(model: Any) -> AbstractContextManager[Any]:
    """Return a context in which the model's linear layers use oneDNN, if it is in float32 on such a CPU."""
    is_float32_on_cpu = model.device.type == "cpu" and model.dtype == torch.float32
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if is_float32_on_cpu and has_avx512 and torch.backends.mkldnn.is_available():
        return _OneDnnMode()
    return nullcontext()


class _OneDnnMode(TorchFunctionMode):
    """This mode takes over each call of `linear`, so the model and any adapter are left as they are."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        function = _linear if func is F.linear else func
        return function(*args, **(kwargs or {}))


def _linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """Return what `F.linear` does, whose parameters these are."""
    # A quantised weight is of a subclass with a product of its own. An expert may be given no token at all.
    is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.dtype == torch.float32
    if not is_plain or input.numel() == 0:
        return F.linear(input, weight, bias)
    # This is the operator that `torch.compile` calls. Going through `to_mkldnn` would copy each tensor.
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, attr="none", scalars=[], algorithm="")
