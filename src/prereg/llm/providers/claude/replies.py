"""What the service's messages and errors mean for one row. Any secret in their text is taken out."""

import re

from anthropic.types import Message

from prereg.ledger.secrets.search import without_secrets
from prereg.llm.providers.claude.journal import Reply

INVALID_REQUEST = "invalid_request"
"""This is the cause of a reply that stands for a request which the service rejected for its text."""

_TRANSIENT_ERRORS = ("rate_limit_error", "overloaded_error", "api_error", "timeout_error")
_CAUSE_OF_STOP_REASON = {
    "refusal": "refusal",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "schema_enforcement_failed": "unparsed",
}
# The service gives one type of error for faults of a row, of the settings and of the account, and does not
# always add a code. Then only the words of its message tell them apart.
_ABOUT_THE_ROW = re.compile(
    r"(prompt|input) is too long|context (window|limit)|content filter", re.IGNORECASE
)
_GRAMMAR_TIMEOUT = re.compile(r"grammar compilation timed out", re.IGNORECASE)


def reply_from_message(message: Message) -> Reply:
    """Return the message's text and usage, with a cause if it was refused, cut off or empty."""
    text = without_secrets("".join(block.text for block in message.content if block.type == "text"))
    cause = _CAUSE_OF_STOP_REASON.get(message.stop_reason or "")
    if cause is None and not text.strip():
        cause = "empty"
    return Reply(
        text=text,
        cause=cause,
        model=message.model,
        tokens_in=message.usage.input_tokens,
        tokens_out=message.usage.output_tokens,
    )


def reply_from_error(error_type: str | None, message: str) -> Reply | None:
    """Return a missing value if the row's text is known to be at fault, and None for any other error."""
    is_about_the_row = error_type == "invalid_request_error" and _ABOUT_THE_ROW.search(message)
    if is_about_the_row or error_type == "request_too_large":
        return Reply(without_secrets(message), INVALID_REQUEST)
    return None


def is_transient(error_type: str | None, message: str) -> bool:
    """Return whether the error says nothing about the request, so that sending it again may succeed."""
    return error_type in _TRANSIENT_ERRORS or _GRAMMAR_TIMEOUT.search(message) is not None
