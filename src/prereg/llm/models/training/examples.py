"""Turning chats into the tokens and labels that a trainer gets. `sft` and `preflight` share this."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.chat_tokens import EncodedChat, PrintedChat, encode_chats
from prereg.llm.rows import describe_row, read_chat, read_tools
from prereg.llm.settings.training import ExampleSettings
from prereg.plugins import PhaseError, Row

_CHATS_AT_ONCE = 256


class Example(NamedTuple):
    """An example is one chat as a trainer sees it, cut at `max_tokens`."""

    row: Row
    """The row that holds the chat."""
    ids: list[int]
    labels: list[int]
    """The token itself where it is the assistant's, and IGNORED elsewhere."""
    roles: list[str]
    """Whose words each token is, or empty for the template's own."""
    is_truncated: bool

    @property
    def has_loss(self) -> bool:
        """Return whether any of its tokens would be trained on."""
        return any(label != IGNORED for label in self.labels)


def make_examples(
    rows: Iterable[Row], settings: ExampleSettings, template: ChatTemplate
) -> Iterator[Example]:
    """Encode each row's chat. Raises PhaseError, naming the row, if the template cannot."""
    remaining = iter(rows)
    while step := list(islice(remaining, _CHATS_AT_ONCE)):
        printed = [_print_row(row, settings, template) for row in step]
        for row, encoded in zip(step, encode_chats(template.tokenizer, printed), strict=True):
            yield _cut_example(row, encoded, settings.max_tokens)


def _print_row(row: Row, settings: ExampleSettings, template: ChatTemplate) -> PrintedChat:
    chat = read_chat(row, settings.text, settings.source)
    try:
        return template.print_chat(chat, read_tools(row))
    except PhaseError as error:
        raise PhaseError(f"in {describe_row(row, settings.source)}, {error}") from None


def _cut_example(row: Row, encoded: EncodedChat, limit: int) -> Example:
    labels = [
        token if is_assistant else IGNORED
        for token, is_assistant in zip(encoded.ids, encoded.is_assistant, strict=True)
    ]
    return Example(
        row=row,
        ids=encoded.ids[:limit],
        labels=labels[:limit],
        roles=encoded.roles[:limit],
        is_truncated=len(encoded.ids) > limit,
    )
