"""Reading the hidden states at one layer. The layers above it are never run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from prereg.llm.models.batching import pad, run_in_batches
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.chat_tokens import encode_chats
from prereg.llm.models.loading import NO_LIMIT, context_length, text_model, tokenizer_of
from prereg.llm.rows import Passage
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import PhaseError


class PooledStates(NamedTuple):
    """These are the results for several passages."""

    values: np.ndarray
    """A row for each passage, as long as a hidden state. A row is NaN if none of its tokens was read."""
    is_truncated: list[bool]


class MeanState(NamedTuple):
    """This is the mean of several passages' states, in which each passage counts the same."""

    state: np.ndarray
    texts: int
    """How many passages it is the mean of."""
    missing: int
    """How many were left out, as they had no token to read."""
    truncated: int


class _MaskedTokens(NamedTuple):
    """These are a passage's tokens, and whether the state of each is read."""

    ids: list[int]
    is_read: list[bool]


class _LayerReached(Exception):
    """A hook raises this to stop the model at the layer that is read."""


class StateReader:
    """This gives each passage's hidden state, pooled over its tokens.

    Layer 0 is the embeddings, and the last comes after the final norm, as in `output_hidden_states`.
    """

    def __init__(
        self,
        settings: ModelSettings,
        model: Any,
        *,
        layer: int,
        pool: Literal["mean", "last"],
        turns: Literal["all", "last"],
        max_tokens: int | None,
    ) -> None:
        """Raises PhaseError if the model has no such layer."""
        config = model.config.get_text_config()
        depth = config.num_hidden_layers
        if layer > depth:
            raise PhaseError(f"layer is {layer}, and {settings.model} has layers 0 to {depth}.")
        self.state_size: int = config.hidden_size
        self._settings = settings
        self._model = model
        self._pool = pool
        self._turns = turns
        self._max_tokens = min(max_tokens or NO_LIMIT, context_length(model))
        blocks = _decoder_blocks(model, depth)
        # A layer's states are the input of the next block. No block follows the last layer.
        self._next_block = blocks[layer] if layer < depth else None
        self.step_size = 1024 if model.device.type == "cuda" else 128

    @torch.inference_mode()
    def read(self, passages: Sequence[Passage]) -> PooledStates:
        """Return each passage's state, and whether it was cut."""
        is_truncated = []
        inputs: dict[int, _MaskedTokens] = {}
        for position, tokens in enumerate(self._encode(passages)):
            is_truncated.append(any(tokens.is_read[self._max_tokens :]))
            if trimmed := self._trim(tokens):
                inputs[position] = trimmed
        readable = list(inputs)

        def read_batch(batch: list[int]) -> tuple[list[int], torch.Tensor]:
            positions = [readable[index] for index in batch]
            return positions, self._read_batch([inputs[position] for position in positions])

        values = np.full((len(passages), self.state_size), np.nan)
        lengths = [len(tokens.ids) for tokens in inputs.values()]
        for positions, states in run_in_batches(lengths, self._model, read_batch):
            values[positions] = states.cpu().numpy()
        return PooledStates(values, is_truncated)

    @cached_property
    def _template(self) -> ChatTemplate:
        """Return the chat template. It is loaded late, since a model that reads plain texts needs none."""
        return ChatTemplate(self._settings)

    def _encode(self, passages: Sequence[Passage]) -> list[_MaskedTokens]:
        """Return each passage's tokens. Of a chat only the assistant's turns are read."""
        tokens = {}
        chats = {}
        for position, passage in enumerate(passages):
            if isinstance(passage.content, str):
                tokens[position] = self._encode_text(passage.content)
            else:
                chats[position] = self._template.print_chat(passage.content, passage.tools)
        encoded_chats = encode_chats(tokenizer_of(self._settings), list(chats.values()))
        for position, chat in zip(chats, encoded_chats, strict=True):
            start = chat.last_reply_start if self._turns == "last" else 0
            tokens[position] = _MaskedTokens(chat.ids, [False] * start + chat.is_assistant[start:])
        return [tokens[position] for position in range(len(passages))]

    def _encode_text(self, text: str) -> _MaskedTokens:
        if not text.strip():
            return _MaskedTokens([], [])
        tokenizer = tokenizer_of(self._settings)
        encoding = tokenizer(text, split_special_tokens=True, return_special_tokens_mask=True, verbose=False)
        is_read = [not is_special for is_special in encoding["special_tokens_mask"]]
        if is_read:
            # The first position's state is a hundred times as long as any other, and would swamp the mean.
            is_read[0] = False
        return _MaskedTokens(encoding["input_ids"], is_read)

    def _trim(self, tokens: _MaskedTokens) -> _MaskedTokens | None:
        """Cut after the last token that is read within the limit, or return None if there is none."""
        read_positions = np.flatnonzero(tokens.is_read[: self._max_tokens])
        if len(read_positions) == 0:
            return None
        last = int(read_positions[-1])
        if self._pool == "last":
            return _MaskedTokens(tokens.ids[: last + 1], [False] * last + [True])
        return _MaskedTokens(tokens.ids[: last + 1], tokens.is_read[: last + 1])

    def _read_batch(self, batch: list[_MaskedTokens]) -> torch.Tensor:
        """Return the mean state of the tokens that are read, with a row for each passage."""
        states = self._layer_states(pad([tokens.ids for tokens in batch], self._model.device))
        is_read = pad([tokens.is_read for tokens in batch], states.device).bool()[..., None]
        return states.where(is_read, 0).sum(1, dtype=torch.float32) / is_read.sum(1)

    def _layer_states(self, ids: torch.Tensor) -> torch.Tensor:
        """Run the model as far as the layer, and return its hidden states there."""
        if self._next_block is None:
            last_states: torch.Tensor = self._model.base_model(ids, use_cache=False)[0]
            return last_states
        captured: list[torch.Tensor] = []

        def capture_and_stop(_: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            captured.append(args[0] if args else kwargs["hidden_states"])
            raise _LayerReached

        hook = self._next_block.register_forward_pre_hook(capture_and_stop, with_kwargs=True)
        with hook, suppress(_LayerReached):
            self._model.base_model(ids, use_cache=False)
        return self._main_stream(captured[0])

    def _main_stream(self, states: torch.Tensor) -> torch.Tensor:
        """Return one state for each token. Between its blocks, Gemma 3n has several, and runs on one."""
        if states.dim() == 3:
            return states
        active = getattr(self._model.config.get_text_config(), "altup_active_idx", None)
        if active is None:
            raise PhaseError(
                f"{self._settings.model} has several states for each token. Probe its last layer."
            )
        return states[int(active)]


def mean_state(reader: StateReader, passages: Iterable[Passage]) -> MeanState:
    """Return the passages' mean state, which is zero if none could be read."""
    total = np.zeros(reader.state_size)
    texts = missing = truncated = 0
    remaining = iter(passages)
    while step := list(islice(remaining, reader.step_size)):
        states = reader.read(step)
        usable = states.values[np.isfinite(states.values).all(1)]
        total += usable.sum(0)
        texts += len(usable)
        missing += len(step) - len(usable)
        truncated += sum(states.is_truncated)
    return MeanState(total / max(texts, 1), texts, missing, truncated)


def _decoder_blocks(model: Any, depth: int) -> Any:
    """Return the model's list of blocks. Architectures name it differently, so it is known by its length."""
    for module in text_model(model).modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == depth:
            return module
    raise PhaseError(f"cannot find the {depth} layers of a {type(model).__name__}.")
