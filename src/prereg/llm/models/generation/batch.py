"""What the transformers engine needs from a batch of replies, whichever way it keeps the model's cache."""

from typing import Protocol

import torch

from prereg.llm.models.generation.engine import ReplyRequest


class ReplyBatch(Protocol):
    """A batch is the model's state for the replies that are being generated, with a row for each."""

    logits: torch.Tensor
    """These are the logits of each row's next token."""

    def advance(self, tokens: torch.Tensor) -> None:
        """Append one token to each row, and compute the logits of the next."""

    def is_worth_shrinking(self, unfinished_count: int) -> bool:
        """Return whether `keep_rows` would save more time than it takes, if so many rows are left."""

    def keep_rows(self, rows: torch.Tensor) -> None:
        """Drop all rows but these, which are in rising order."""


def distinct_prompts(requests: list[ReplyRequest]) -> tuple[list[tuple[int, ...]], list[int]]:
    """Return the different prompts, and the position among them of each request's prompt.

    A prompt that several rollouts share is then read once, and its cache is copied.
    """
    position_of_prompt: dict[tuple[int, ...], int] = {}
    positions = []
    for request in requests:
        positions.append(position_of_prompt.setdefault(tuple(request.prompt), len(position_of_prompt)))
    return list(position_of_prompt), positions
