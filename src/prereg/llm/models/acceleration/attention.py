"""Attention among sequences that lie end to end, in which no token sees another sequence.

Queries, keys and values have the shape (tokens, heads, head size). A GPU does all the sequences in one call
of torch's FlashAttention kernel, and a processor gives the same by plainer means.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import torch.utils.deterministic

from prereg.llm.models.batching import to_device

MAX_SPANS = 65_535
"""The kernel has a row of its grid for each span, and CUDA allows no more rows than this."""
_MAX_FLASH_HEAD_SIZE = 256


class AttentionCall(NamedTuple):
    """This is what one layer of a model asks of its attention."""

    layer: torch.nn.Module
    queries: torch.Tensor
    keys: torch.Tensor
    values: torch.Tensor
    scale: float | None
    window: int | None
    """How many of the latest tokens a token sees, itself included, or None if it sees them all."""
    dropout: float


class Spans:
    """Spans say where each of several sequences lies, when they are put end to end."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths = list(lengths)
        self.longest = max(lengths)
        self.bounds = to_device(np.cumsum([0, *lengths], dtype=np.int32), device)
        """Each sequence's start, and then the end of the last."""


def has_kernel(call: AttentionCall) -> bool:
    """Return whether this module can do such a call quickly on its device."""
    head_size = call.queries.shape[-1]
    if call.keys.shape != call.values.shape or call.keys.shape[-1] != head_size:
        return False
    if not call.queries.is_cuda:
        return True
    is_ampere_or_later = torch.cuda.get_device_capability() >= (8, 0)
    fits_kernel = head_size % 8 == 0 and head_size <= _MAX_FLASH_HEAD_SIZE
    return is_ampere_or_later and fits_kernel and call.values.dtype == torch.bfloat16


def attend_causally(call: AttentionCall, spans: Spans) -> torch.Tensor:
    """Return each token's attention over itself and the earlier tokens of its own sequence."""
    if call.queries.is_cuda:
        window = {} if call.window is None else {"window_size_left": call.window - 1, "window_size_right": 0}
        return _flash_attention(call, spans.bounds, spans.longest, spans, is_causal=True, **window)
    outputs = []
    parts = (call.queries, call.keys, call.values)
    heads_first = [part.transpose(0, 1)[None].split(spans.lengths, dim=2) for part in parts]
    for length, queries, keys, values in zip(spans.lengths, *heads_first, strict=True):
        mask = None
        if call.window is not None:
            mask = torch.ones(length, length, dtype=torch.bool).tril().triu(1 - call.window)
        output = F.scaled_dot_product_attention(
            queries,
            keys,
            values,
            mask,
            call.dropout,
            is_causal=mask is None,
            scale=call.scale,
            enable_gqa=True,
        )
        outputs.append(output[0].transpose(0, 1))
    return torch.cat(outputs)


def attend_to_cache(call: AttentionCall, spans: Spans, used: torch.Tensor) -> torch.Tensor:
    """Return the attention of one token for each span, over the first `used` keys and values of that span.

    The keys and values must have one head, which all the heads of the queries share.
    """
    if call.queries.is_cuda:
        query_bounds = torch.arange(len(used) + 1, dtype=torch.int32, device=used.device)
        return _flash_attention(call, query_bounds, 1, spans, is_causal=False, seqused_k=used)
    offsets = torch.arange(int(used.max()))
    is_used = offsets < used[:, None]
    slots = spans.bounds[:-1, None] + offsets * is_used
    keys, values = (F.embedding(slots, part[:, 0])[:, None] for part in (call.keys, call.values))
    mask = is_used[:, None, None]
    return F.scaled_dot_product_attention(call.queries[:, None], keys, values, mask, scale=call.scale)[:, 0]


def _flash_attention(
    call: AttentionCall, query_bounds: torch.Tensor, max_queries: int, key_spans: Spans, **options: Any
) -> torch.Tensor:
    """Call the operator behind `torch.nn.attention.varlen`, whose wrapper has no dropout."""
    output: torch.Tensor = torch.ops.aten._flash_attention_forward(
        call.queries,
        call.keys,
        call.values,
        cum_seq_q=query_bounds,
        cum_seq_k=key_spans.bounds,
        max_q=max_queries,
        max_k=key_spans.longest,
        dropout_p=call.dropout,
        return_debug_mask=False,
        scale=call.scale,
        **options,
    )[0]
    if output.grad_fn:
        _make_repeatable(output.grad_fn)
    return output


def _make_repeatable(backward_step: Any) -> None:
    """Have this step of the backward pass add up its gradients in a fixed order, so that a rerun agrees.

    torch has only a global switch for that, under which some operations of other layers refuse to run.
    """
    # The switch would also fill each new tensor with NaN, which costs time and helps only in debugging.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    backward_step.register_prehook(lambda *_: torch.set_deterministic_debug_mode("error"))
    backward_step.register_hook(lambda *_: torch.set_deterministic_debug_mode("default"))
