"""Turning printed chats into tokens, and saying whose each token is.

Tokenising is most of the work of encoding a chat. The tokenizer shares a list of texts among all the cores,
so the functions here take many at once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

TOKEN_BREAK = "\ufdd0"
"""This Unicode noncharacter is put inside a special token that a chat spells out, to keep it text."""


class PrintedTurn(NamedTuple):
    """This says where a turn lies in its chat's text."""

    role: str
    span: slice
    """The turn's words. Of the assistant's turn, it is all from after the header to the end-of-turn token."""


class PrintedChat(NamedTuple):
    """A printed chat is the text that a template makes of it."""

    text: str
    turns: list[PrintedTurn]


class TextTokens(NamedTuple):
    """These are a text's tokens, and the offset in the text at which each ends."""

    ids: list[int]
    ends: list[int]


class EncodedChat(NamedTuple):
    """An encoded chat has one entry in each of these lists for each token."""

    ids: list[int]
    is_assistant: list[bool]
    """This is true from after each assistant turn's header up to and including its end-of-turn token."""
    roles: list[str]
    """Whose words the token is, or empty for the template's own. It is a check on `is_assistant`."""
    last_reply_start: int
    """The position of the first token of the assistant's last turn."""


def encode_chats(tokenizer: Any, chats: Sequence[PrintedChat]) -> list[EncodedChat]:
    """Return each chat's tokens, and say whose each of them is."""
    tokens_of_chats = tokenize(tokenizer, [chat.text for chat in chats])
    return [_with_roles(tokens, chat.turns) for tokens, chat in zip(tokens_of_chats, chats, strict=True)]


def tokenize(tokenizer: Any, texts: Sequence[str]) -> list[TextTokens]:
    """Return each text's tokens. No token spans a TOKEN_BREAK."""
    if not texts:
        return []
    pieces = TOKEN_BREAK.join(texts).split(TOKEN_BREAK)
    batch = tokenizer(pieces, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    encoded_pieces = zip(batch["input_ids"], batch["offset_mapping"], strict=True)
    tokens_of_texts = []
    for text in texts:
        tokens = TextTokens([], [])
        offset = 0
        for piece in text.split(TOKEN_BREAK):
            ids, spans = next(encoded_pieces)
            tokens.ids.extend(ids)
            tokens.ends.extend([offset + end for _, end in spans])
            offset += len(piece) + len(TOKEN_BREAK)
        tokens_of_texts.append(tokens)
    return tokens_of_texts


def _with_roles(tokens: TextTokens, turns: list[PrintedTurn]) -> EncodedChat:
    """Give each token to the turn in which its last character lies."""
    ends = np.array(tokens.ends)
    is_assistant = np.zeros(len(ends), bool)
    roles = np.full(len(ends), "", object)
    last_reply_start = 0
    for role, span in turns:
        in_turn = (ends > span.start) & (ends <= span.stop)
        if role == "assistant":
            is_assistant |= in_turn
            # A token that is already another speaker's stays so, which lets `preflight` see a loss on it.
            roles[in_turn & (roles == "")] = role
            last_reply_start = int(in_turn.argmax())
        else:
            roles[in_turn] = role
    return EncodedChat(tokens.ids, is_assistant.tolist(), roles.tolist(), last_reply_start)
