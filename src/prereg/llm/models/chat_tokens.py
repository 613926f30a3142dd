"""Turning printed chats into tokens, and saying whose each token is.

Tokenising is most of the work of encoding a chat. The tokenizer shares a list of texts among all the cores,
so the functions here take many at once.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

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


class _Piece(NamedTuple):
    """A piece is a part of a text that was tokenised by itself."""

    offset: int
    encoding: Any

    def end_of(self, token: int) -> int:
        """Return the offset in the whole text at which one of the piece's tokens ends."""
        end: int = self.encoding.token_to_chars(token)[1]
        return self.offset + end


class TextTokens(NamedTuple):
    """These are a text's tokens, and the pieces that they come from."""

    ids: list[int]
    pieces: list[_Piece]

    def count_up_to(self, offset: int) -> int:
        """Return how many tokens end at or before an offset in the text."""
        count = 0
        for piece in self.pieces:
            # Bisection asks for a few tokens' offsets, which is far faster than copying them all out.
            positions = range(len(piece.encoding))
            count += bisect_right(positions, offset, key=piece.end_of)
        return count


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
    pieces_of_texts = [text.split(TOKEN_BREAK) for text in texts]
    all_pieces = list(chain.from_iterable(pieces_of_texts))
    batch = tokenizer(all_pieces, add_special_tokens=False, return_attention_mask=False, verbose=False)
    encoded_pieces = zip(batch["input_ids"], batch.encodings, strict=True)
    tokens_of_texts = []
    for pieces in pieces_of_texts:
        tokens = TextTokens([], [])
        offset = 0
        for piece in pieces:
            ids, encoding = next(encoded_pieces)
            tokens.ids.extend(ids)
            tokens.pieces.append(_Piece(offset, encoding))
            offset += len(piece) + len(TOKEN_BREAK)
        tokens_of_texts.append(tokens)
    return tokens_of_texts


def _with_roles(tokens: TextTokens, turns: list[PrintedTurn]) -> EncodedChat:
    """Give each token to the turn in which its last character lies."""
    is_assistant = [False] * len(tokens.ids)
    roles = [""] * len(tokens.ids)
    last_reply_start = 0
    for role, span in turns:
        first = tokens.count_up_to(span.start)
        stop = tokens.count_up_to(span.stop)
        if role == "assistant":
            is_assistant[first:stop] = [True] * (stop - first)
            # A token that is already another speaker's stays so, which lets `preflight` see a loss on it.
            roles[first:stop] = [owner or role for owner in roles[first:stop]]
            last_reply_start = first
        else:
            roles[first:stop] = [role] * (stop - first)
    return EncodedChat(tokens.ids, is_assistant, roles, last_reply_start)
