"""Drawing each reply's next token from its logits, with a random number of the reply's own."""

import math

import torch
import torch.nn.functional as F

from prereg.llm.models.generation.engine import SamplingSettings

_MAX_BLOCK_SIZE = 256


def draw_tokens(logits: torch.Tensor, uniforms: torch.Tensor, sampling: SamplingSettings) -> torch.Tensor:
    """Return a token for each row of logits, after applying temperature, then top-k, then top-p.

    This is inverse transform sampling, in which each row's one uniform number in [0, 1) decides its token.
    """
    if not sampling.temperature:
        return logits.argmax(1)
    if not sampling.top_k and sampling.top_p == 1:
        return _draw_columns(logits, uniforms, sampling)[:, 0]
    if sampling.top_k:
        sorted_logits, tokens = logits.topk(min(sampling.top_k, logits.shape[1]))
    else:
        sorted_logits, tokens = logits.sort(descending=True, stable=True)
    return tokens.gather(1, _draw_columns(sorted_logits, uniforms, sampling))[:, 0]


def _draw_columns(logits: torch.Tensor, uniforms: torch.Tensor, sampling: SamplingSettings) -> torch.Tensor:
    """Return the column that each row draws. If top-p applies, each row's logits must be in falling order."""
    logits = logits.float()
    if sampling.temperature != 1:
        logits = logits / sampling.temperature
    weights = logits.softmax(1)
    if sampling.top_p < 1:
        last_of_nucleus = _find_columns(weights, sampling.top_p)
        weights.masked_fill_(torch.arange(weights.shape[1], device=weights.device) > last_of_nucleus, 0)
    return _find_columns(weights, 1 - uniforms[:, None])


def _find_columns(weights: torch.Tensor, shares: torch.Tensor | float) -> torch.Tensor:
    """Return the column in which each row's running sum reaches this share of its total.

    A running sum over a whole vocabulary is slow on a GPU, so a block is found first, and then its column.
    """
    block_size = math.gcd(weights.shape[1], _MAX_BLOCK_SIZE)
    blocks = weights.unflatten(1, (-1, block_size))
    block, shares_of_block = _invert(blocks.sum(2), shares)
    column, _ = _invert(blocks.take_along_dim(block[:, :, None], 1)[:, 0], shares_of_block)
    return block * block_size + column


def _invert(weights: torch.Tensor, shares: torch.Tensor | float) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the column in which each row's running sum reaches this share of its total, and how far into it.

    Shares are in (0, 1], both those given and those returned, so a column of no weight is never drawn.
    """
    running_sums = F.pad(weights.double().cumsum(1), (1, 0))
    targets = shares * running_sums[:, -1:]
    # Only NaN needs the clamp, and the caller reports that.
    ends = torch.searchsorted(running_sums, targets).clamp(1, weights.shape[1])
    before = running_sums.gather(1, ends - 1)
    return ends - 1, (targets - before) / (running_sums.gather(1, ends) - before)
