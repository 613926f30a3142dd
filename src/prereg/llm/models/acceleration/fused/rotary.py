"""Rotary position embeddings that pair each head's first half with its second, as Llama's do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from prereg.llm.models.acceleration.cuda_graphs import side_by_side

FUNCTION_NAME = "apply_rotary_pos_emb"
"""transformers has a function of this name beside each model that has rotary embeddings."""


def rotates_halves(usual: Callable[..., Any]) -> bool:
    """Return whether a model's own function gives what `rotate_both` does."""
    queries, keys, cos, sin = torch.randn(4, 1, 2, 3, 8, generator=torch.Generator().manual_seed(0))
    sample = (queries, keys, cos[:, 0], sin[:, 0])
    try:
        expected = torch.stack(usual(*sample))
    except (TypeError, RuntimeError):
        return False  # It takes other arguments, or angles of another shape.
    fused = torch.stack(rotate_both(usual, *sample))
    return fused.shape == expected.shape and torch.allclose(fused, expected, atol=1e-5)


def rotate_both(usual: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Return the rotated queries and keys. Any call but the plainest is left to `usual`."""
    if options or [getattr(argument, "ndim", None) for argument in arguments] != [4, 4, 3, 3]:
        return usual(*arguments, **options)
    queries, keys, cos, sin = arguments
    if cos.shape[-1] != queries.shape[-1] or cos.dtype != queries.dtype:
        return usual(*arguments)
    cos = cos.unsqueeze(1)
    sin = sin.unsqueeze(1)
    rotate: Any = _Rotation.apply
    return tuple(side_by_side(partial(rotate, queries, cos, sin), partial(rotate, keys, cos, sin)))


class _Rotation(torch.autograd.Function):
    """The gradient of a rotation is the opposite rotation, which autograd would take twice the passes for."""

    @staticmethod
    def forward(context: Any, heads: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(cos, sin)
        first_sin, second_sin = sin.chunk(2, -1)
        return _rotate(heads, cos, first_sin, second_sin, direction=1)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        cos, sin = context.saved_tensors
        first_sin, second_sin = sin.chunk(2, -1)
        return _rotate(gradient, cos, second_sin, first_sin, direction=-1), None, None


def _rotate(
    heads: torch.Tensor, cos: torch.Tensor, first_sin: torch.Tensor, second_sin: torch.Tensor, direction: int
) -> torch.Tensor:
    rotated = heads * cos
    half = heads.shape[-1] // 2
    rotated[..., :half].addcmul_(heads[..., half:], first_sin, value=-direction)
    rotated[..., half:].addcmul_(heads[..., :half], second_sin, value=direction)
    return rotated
