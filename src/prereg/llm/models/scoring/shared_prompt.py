"""Scoring answers of several tokens, as `choice` has with `score: text`, with each prompt read only once.

A prompt and all its answers lie end to end in one row. An answer sees the prompt and none of the others, and
its positions go on from the prompt's, so its score is that of the prompt with that answer alone.
"""

from collections.abc import Sequence
from functools import partial
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from prereg.llm.models.acceleration.attention import AttentionCall
from prereg.llm.models.acceleration.packing import packable_layers, packed_attention, packed_inputs
from prereg.llm.models.batching import Tokens, pad, run_in_batches, to_device
from prereg.llm.models.scoring.choices import ChoiceScorer
from prereg.llm.models.scoring.shared_prefix import SharedPrefixScorer
from prereg.llm.settings.model import ModelSettings

_TRUNK = 0
"""This is the branch of a prompt's tokens, and of the padding, which comes last and so is never seen."""
_MAX_ANSWER_TOKENS = 512
"""Many rows may have the same prompt, and a tree's mask grows with the square of its length."""


class TextChoiceScorer(ChoiceScorer):
    """This scorer is for options that are texts."""

    def __init__(self, settings: ModelSettings, model: Any, *, as_chat: bool | None) -> None:
        super().__init__(settings, model, as_chat=as_chat)
        self._scorer = SharedPromptScorer(model)


class _Target(NamedTuple):
    """A target is one token of an answer, which is to be scored."""

    sequence: int
    """The position, among all the sequences, of the one that ends in this answer."""
    column: int
    """The column of the tree whose state predicts the token."""
    token: int


class _Tree:
    """A tree is a prompt, which is its trunk, with a numbered branch for each answer.

    `ids`, `positions` and `branches` have an entry for each column that the model reads.
    """

    def __init__(self, prompt: list[int]) -> None:
        self._prompt = prompt
        self.ids = list(prompt)
        self.positions = list(range(len(prompt)))
        self.branches = [_TRUNK] * len(prompt)
        self.targets: list[_Target] = []

    def has_room_after(self, prompt: list[int]) -> bool:
        """Return whether an answer to this prompt can be added."""
        return prompt == self._prompt and len(self.ids) - len(prompt) < _MAX_ANSWER_TOKENS

    def add_answer(self, sequence: int, answer: Tokens) -> None:
        """Add the answer of one of the sequences. Its last token is scored, but is never read."""
        column = len(self._prompt) - 1
        for offset, token in enumerate(answer):
            self.targets.append(_Target(sequence, column, token))
            if offset + 1 < len(answer):
                column = len(self.ids)
                self.ids.append(token)
                self.positions.append(len(self._prompt) + offset)
                self.branches.append(_TRUNK + 1 + sequence)


class SharedPromptScorer(SharedPrefixScorer):
    """This scorer reads trees, if the model can run packed and that leaves it fewer tokens to read."""

    @torch.inference_mode()
    def log_probabilities(self, sequences: Sequence[Tokens], starts: Sequence[int]) -> np.ndarray:
        trees = _make_trees(sequences, starts)
        lengths = [len(tree.ids) for tree in trees]
        is_shorter = sum(lengths) < _tokens_after_prefix(sequences)
        if not is_shorter or self._positions_depend_on_length or not packable_layers(self.model):
            return super().log_probabilities(sequences, starts)

        def score_batch(batch: list[int]) -> tuple[np.ndarray, torch.Tensor]:
            return self._score_trees([trees[at] for at in batch])

        with packed_attention(self.model):
            batches = run_in_batches(lengths, self.model, score_batch, self.cpu_batch_tokens)
        sums = np.zeros(len(sequences))
        for owners, token_scores in batches:
            np.add.at(sums, owners, token_scores.cpu().numpy())
        return sums

    def _score_trees(self, trees: list[_Tree]) -> tuple[np.ndarray, torch.Tensor]:
        """Return, for each scored token, the position of its sequence and its log-probability."""
        ids = pad([tree.ids for tree in trees], self.device)
        positions = pad([tree.positions for tree in trees], self.device)
        branches = pad([tree.branches for tree in trees], self.device)
        attend = partial(_attend, _visibility(branches), positions)
        [states] = self.body(**packed_inputs(ids.flatten(), positions.flatten(), attend))[0]
        owners, places, tokens = [], [], []
        for row, tree in enumerate(trees):
            for target in tree.targets:
                owners.append(target.sequence)
                places.append(row * ids.shape[1] + target.column)
                tokens.append(target.token)
        place, token = to_device(np.array([places, tokens]), self.device)
        return np.array(owners), self._score_in_pieces(states[place], token)


def _make_trees(sequences: Sequence[Tokens], starts: Sequence[int]) -> list[_Tree]:
    """Return trees in which neighbours with the same prompt share it. An empty answer is in none."""
    trees: list[_Tree] = []
    for sequence, (tokens, start) in enumerate(zip(sequences, starts, strict=True)):
        if start == len(tokens):
            continue
        prompt = list(tokens[:start])
        if not trees or not trees[-1].has_room_after(prompt):
            trees.append(_Tree(prompt))
        trees[-1].add_answer(sequence, tokens[start:])
    return trees


def _tokens_after_prefix(sequences: Sequence[Tokens]) -> int:
    """Return about how many tokens a `SharedPrefixScorer` would read, apart from the prefix."""
    prefix_length = len(commonprefix([list(tokens) for tokens in sequences]))
    # A last token is never read, so sequences that differ only there share a pass.
    different_inputs = {tuple(tokens[prefix_length:-1]) for tokens in sequences}
    return sum(map(len, different_inputs))


def _visibility(branches: torch.Tensor) -> torch.Tensor:
    """Return, for each row and each pair of its columns, whether the first's token sees the second's."""
    seen = branches[:, None, :]
    return ((seen == _TRUNK) | (seen == branches[:, :, None])).tril()


def _attend(is_visible: torch.Tensor, positions: torch.Tensor, call: AttentionCall) -> torch.Tensor:
    """Return the attention of each token of a batch of padded trees, which the model has as one long row."""
    if call.window is not None:
        is_visible = is_visible & (positions[:, :, None] - positions[:, None, :] < call.window)
    # With a mask, a GPU's fast kernels need a key and a value for each head of the queries.
    repeats = call.queries.shape[1] // call.keys.shape[1]
    parts = (call.queries, call.keys.repeat_interleave(repeats, 1), call.values.repeat_interleave(repeats, 1))
    queries, keys, values = (part.unflatten(0, positions.shape).transpose(1, 2) for part in parts)
    output = F.scaled_dot_product_attention(queries, keys, values, is_visible[:, None], scale=call.scale)
    return output.transpose(1, 2).flatten(0, 1)
