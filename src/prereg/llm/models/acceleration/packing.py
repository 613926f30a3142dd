"""Running a model on sequences that are packed end to end into one row, with no padding and no mask.

transformers lets a caller supply a model's attention. Packing is right only if that attention is the one way
in which tokens meet, so `packable_layers` tries each model first. Recurrent layers, capped scores and
attention sinks all fail the trial, and such a model is run in padded batches.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from transformers import AttentionInterface
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from prereg.llm.models.acceleration.attention import AttentionCall, Spans, attend_causally, has_kernel
from prereg.llm.models.batching import to_device
from prereg.llm.models.memory import is_out_of_memory
from prereg.llm.models.spreading import is_spread

Attend = Callable[[AttentionCall], torch.Tensor]

_ATTENTION_NAME = "prereg_packed"
_HARMLESS_OPTIONS = {
    "position_ids",
    "use_cache",
    "output_router_logits",
    "logits_to_keep",
    "num_items_in_batch",
}
"""Models pass these on to their attention, which does not depend on them."""
_TRIAL_TOKENS = 16
_TRIAL_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.06}
"""The relative difference in logits that rounding can explain."""


class CacheShape(NamedTuple):
    """This says what a layer of attention has to remember while a reply is generated."""

    window: int | None
    head_count: int
    bytes_per_token: int

    def kept_tokens(self, token_count: int) -> int:
        """Return how many tokens the layer remembers of a sequence that has so many."""
        return min(token_count, self.window or token_count)


def cache_shape(call: AttentionCall) -> CacheShape:
    """Return the shape of the cache for the layer that made this call."""
    _, head_count, head_size = call.keys.shape
    return CacheShape(call.window, head_count, 2 * head_count * head_size * call.keys.itemsize)


_trial_results: WeakKeyDictionary[Any, list[CacheShape]] = WeakKeyDictionary()


def packable_layers(model: Any) -> list[CacheShape]:
    """Return an entry for each layer of attention, or an empty list if the model cannot run packed.

    The model must be in evaluation mode. It is tried only once.
    """
    if is_spread(model):
        return []  # A packed batch's spans and caches are all on one device.
    if model not in _trial_results:
        try:
            _trial_results[model] = _try_packing(model)
        except Exception as error:
            # A model that was not written for this can fail in any way. A real fault recurs without packing.
            if is_out_of_memory(error):
                raise
            _trial_results[model] = []
    return _trial_results[model]


@contextmanager
def packed_attention(model: Any) -> Iterator[None]:
    """Make the model's layers call the function that the model is given as `attend`, for their attention."""
    config = model.config.get_text_config()
    usual_name = config._attn_implementation
    config._attn_implementation = _ATTENTION_NAME
    try:
        yield
    finally:
        config._attn_implementation = usual_name


def packed_inputs(ids: torch.Tensor, positions: torch.Tensor, attend: Attend) -> dict[str, Any]:
    """Return the arguments for a model under `packed_attention`, from each token's id and position."""
    return {"input_ids": ids[None], "position_ids": positions[None], "attend": attend, "use_cache": False}


def positions_within(lengths: Sequence[int], device: torch.device) -> torch.Tensor:
    """Return each token's position in its own sequence, when sequences of these lengths lie end to end."""
    return to_device(np.concatenate([np.arange(length) for length in lengths]), device)


def _call_attend(
    layer: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    attend: Attend,
    scaling: float | None = None,
    sliding_window: int | None = None,
    dropout: float = 0.0,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Pass a layer's call on to `attend`. Raises NotImplementedError if it asks for more than that does."""
    for name, option in {**options, "attention_mask": attention_mask}.items():
        if name not in _HARMLESS_OPTIONS and option is not None and option is not False:
            raise NotImplementedError(f"packed attention has no {name}.")
    # Under autocast, rotary embeddings can leave the queries and keys in float32.
    queries, keys, values = (part.squeeze(0).transpose(0, 1).to(value.dtype) for part in (query, key, value))
    return attend(AttentionCall(layer, queries, keys, values, scaling, sliding_window, dropout))[None], None


AttentionInterface.register(_ATTENTION_NAME, _call_attend)


@torch.no_grad()
def _try_packing(model: Any) -> list[CacheShape]:
    """Run a few tokens as usual, and then packed in reverse order, with only the attention set right.

    The logits can agree only if no other part of the model looks at a token's neighbours or its column.
    """
    positions = torch.arange(_TRIAL_TOKENS, device=model.device)
    ids = positions + _TRIAL_TOKENS  # The first ids are often special.
    spans = Spans([_TRIAL_TOKENS], model.device)
    calls: list[AttentionCall] = []

    def attend_in_reverse(call: AttentionCall) -> torch.Tensor:
        if not has_kernel(call):
            raise NotImplementedError("no kernel suits this attention.")
        calls.append(call)
        in_order = call._replace(
            queries=call.queries.flip(0), keys=call.keys.flip(0), values=call.values.flip(0)
        )
        return attend_causally(in_order, spans).flip(0)

    with packed_attention(model):
        logits = model(**packed_inputs(ids.flip(0), positions.flip(0), attend_in_reverse)).logits.flip(1)
    usual = model(ids[None], use_cache=True)
    difference = (logits - usual.logits).float().norm() / usual.logits.float().norm()
    if difference <= _TRIAL_TOLERANCE[model.dtype] and _matches_cache(calls, usual.cache):
        return [cache_shape(call) for call in calls]
    return []


def _matches_cache(calls: list[AttentionCall], cache: Any) -> bool:
    """Return whether each layer called once, with the window that the model's own cache has for it.

    The trial is too short to reach the edge of a window, so its logits cannot show a wrong one.
    """
    windows = []
    for layer in cache.layers:
        if type(layer) not in (DynamicLayer, DynamicSlidingWindowLayer):
            return False
        windows.append(getattr(layer, "sliding_window", None))
    calling_layers = {call.layer for call in calls}
    return len(calling_layers) == len(calls) and [call.window for call in calls] == windows
