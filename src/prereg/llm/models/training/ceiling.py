"""Finding out whether a frozen output head lets a model say a token at all.

A pretrained model has never seen its chat tokens, so their rows in the head are nearly alike. LoRA can steer
the last hidden state, but no state tells such rows apart, and the model can never learn to end its turn.
"""

from statistics import median
from typing import Any

import torch

from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.batching import Tokens
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.settings.training import LEARNABLE_PROBABILITY
from prereg.plugins import PhaseError

_WORDS_TRIED = 3
_RIVALS_PER_ROUND = 128
_MAX_ROUNDS = 12
_NEARLY_CERTAIN = 0.999


def check_end_learnable(model: Any, template: ChatTemplate, ids: Tokens, labels: Tokens) -> None:
    """Raise PhaseError if an adapter could learn the words of this chat's replies, and not their end.

    A model that can be sure of no token at all, as one with random weights, has no such defect.
    """
    ceiling = probability_ceiling(model, template.end_id, ids)
    if ceiling >= LEARNABLE_PROBABILITY:
        return
    words = [int(label) for label in labels if label != IGNORED and label not in template.end_ids]
    ceilings = [probability_ceiling(model, word, ids) for word in words[-_WORDS_TRIED:]]
    if ceilings and median(ceilings) < LEARNABLE_PROBABILITY:
        return
    raise PhaseError(
        f"the model cannot learn to end its turn: no adapter can give {template.end_token} a probability "
        f"above {ceiling:.2f}. Copy its rows from a chat model with `patch`, or set "
        "`allow_unlearnable_end: true` if this is meant."
    )


def probability_ceiling(model: Any, token: int, typical_text: Tokens) -> float:
    """Return the highest probability that any last hidden state of ordinary length gives the token.

    The log-probability is concave in the state. It is maximised against the token's strongest rivals only,
    and rivals are added in rounds until no other token matters.
    """
    state_length = _typical_state_length(model, typical_text)
    head = model.get_output_embeddings()
    weight = head.weight.detach().float()
    bias = torch.zeros_like(weight[:, 0]) if head.bias is None else head.bias.detach().float()
    direction = (weight[token] - weight.mean(0)).double()
    rivals = {token}
    best = 0.0
    for _ in range(_MAX_ROUNDS):
        state = (state_length * direction / direction.norm()).float()
        logits = weight @ state + bias
        best = max(best, logits.softmax(0)[token].item())
        strongest = set(logits.topk(min(_RIVALS_PER_ROUND, len(logits))).indices.tolist())
        if best > _NEARLY_CERTAIN or strongest <= rivals:
            break
        rivals |= strongest
        rows = sorted(rivals)
        weight_gaps = (weight[rows] - weight[token]).double() * state_length
        bias_gaps = (bias[rows] - bias[token]).double()
        direction = _best_direction(weight_gaps, bias_gaps, start=direction)
    return best


@torch.no_grad()
def _typical_state_length(model: Any, typical_text: Tokens) -> float:
    """Return the median length of the last hidden states, times any factor that the model puts on logits."""
    ids = torch.tensor([typical_text[:64]], device=model.device)
    head = model.get_output_embeddings()
    head_inputs = []
    with head.register_forward_pre_hook(lambda _, inputs: head_inputs.append(inputs[0])):
        # The first position's state is unlike all the others.
        logits = model(ids, use_cache=False).logits[0, 1:]
    states = head_inputs[0][0, 1:]
    logit_scale = logits.float().std() / head(states).float().std()
    return float(states.float().norm(dim=1).median() * logit_scale)


def _best_direction(weight_gaps: torch.Tensor, bias_gaps: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
    """Return the direction of the state that makes the token likeliest among its rivals, found by L-BFGS.

    Each row of the gaps is a rival's weights or bias less the token's own.
    """
    direction: torch.Tensor = (start / start.norm()).requires_grad_()
    optimizer = torch.optim.LBFGS([direction], max_iter=200, line_search_fn="strong_wolfe")

    def negative_log_probability() -> torch.Tensor:
        optimizer.zero_grad()
        loss: torch.Tensor = (weight_gaps @ direction / direction.norm() + bias_gaps).logsumexp(0)
        loss.backward()
        return loss

    optimizer.step(negative_log_probability)
    return direction.detach()
