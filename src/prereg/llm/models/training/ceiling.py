"""Whether a frozen output head lets a model say a token at all.

A pretrained model has never seen its chat tokens, so their rows in the head are nearly alike. LoRA can steer
the last hidden state, but no state tells such rows apart, and the model can never learn to end its turn.
"""

from typing import Any

import torch

from prereg.llm.models.batching import Tokens

LEARNABLE = 0.9
_RIVALS_A_ROUND, _ROUNDS = 128, 12


def ceiling(model: Any, token: int, typical: Tokens) -> float:
    """The highest probability that any last state of ordinary length gives the token.

    The problem is concave. It is solved against the token's strongest rivals, and those are added to
    until no other matters.
    """
    with torch.no_grad():
        ids, head = torch.tensor([typical[:64]], device=model.device), model.get_output_embeddings()
        states = model.base_model(ids, use_cache=False)[0][0, 1:]
        scale = model(ids, use_cache=False).logits[0, 1:].float().std() / head(states).float().std()
        length, weight = states.float().norm(dim=1).median() * scale, head.weight.float()
        bias = torch.zeros_like(weight[:, 0]) if head.bias is None else head.bias.float()
    direction, rivals, best = (weight[token] - weight.mean(0)).double(), {token}, 0.0
    for _ in range(_ROUNDS):
        logits = weight @ (length * direction / direction.norm()).float() + bias
        best = max(best, logits.softmax(0)[token].item())
        strongest = set(logits.topk(min(_RIVALS_A_ROUND, len(logits))).indices.tolist())
        if best > 0.999 or strongest <= rivals:
            break
        rivals |= strongest
        rows = sorted(rivals)
        gaps, offsets = (weight[rows] - weight[token]).double() * length, (bias[rows] - bias[token]).double()
        direction = _best_against(gaps, offsets, direction)
    return best


def _best_against(gaps: torch.Tensor, offsets: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
    direction: torch.Tensor = (start / start.norm()).requires_grad_()
    search = torch.optim.LBFGS([direction], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        search.zero_grad()
        value: torch.Tensor = (gaps @ direction / direction.norm() + offsets).logsumexp(0)
        value.backward()
        return value

    search.step(loss)
    return direction.detach()
