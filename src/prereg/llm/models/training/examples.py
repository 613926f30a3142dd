"""Turning chats into the tokens and labels that a trainer gets. `sft` and `preflight` share this."""

from typing import NamedTuple

from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.rows import describe_row, read_chat, read_tools
from prereg.llm.settings.training import ExampleSettings
from prereg.plugins import PhaseError, Row


class Example(NamedTuple):
    """An example is one chat as a trainer sees it, cut at `max_tokens`."""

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


def make_example(row: Row, settings: ExampleSettings, template: ChatTemplate) -> Example:
    """Encode the row's chat. Raises PhaseError, naming the row, if the template cannot."""
    chat = read_chat(row, settings.text, settings.source)
    try:
        encoded = template.encode_chat(chat, read_tools(row))
    except PhaseError as error:
        raise PhaseError(f"in {describe_row(row, settings.source)}, {error}") from None
    labels = [
        token if is_assistant else IGNORED
        for token, is_assistant in zip(encoded.ids, encoded.is_assistant, strict=True)
    ]
    limit = settings.max_tokens
    return Example(
        ids=encoded.ids[:limit],
        labels=labels[:limit],
        roles=encoded.roles[:limit],
        is_truncated=len(encoded.ids) > limit,
    )
