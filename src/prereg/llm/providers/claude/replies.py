"""What the service's messages and errors mean for one row. Any secret in their text is taken out."""

import re

from anthropic.types import Message

from prereg.ledger.secrets.search import without_secrets
from prereg.llm.providers.claude.journal import Reply

INVALID_REQUEST = "invalid_request"
"""This is the cause of a reply that stands for a request which the service rejected."""
TRANSIENT_ERRORS = ("rate_limit_error", "overloaded_error", "api_error", "timeout_error")
"""These errors say nothing about the request, and will pass."""

_CAUSE_OF_STOP_REASON = {
    "refusal": "refusal",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "schema_enforcement_failed": "unparsed",
}
# The service gives one type of error for faults of a row, of the settings and of the account, and does not
# always add a code. Then only the words of its message tell them apart.
_ABOUT_THE_ROW = re.compile(r"too (long|large)|context (window|limit)|content filter", re.IGNORECASE)
_ABOUT_THE_ACCOUNT = re.compile(
    r"credit|billing|(usage|spend) limit|organi[sz]ation|workspace|account|\bkey\b|disabled|terms",
    re.IGNORECASE,
)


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


def reply_from_error(error_type: str | None, message: str, code: str | None = None) -> Reply | None:
    """Return a missing value if the request itself was rejected, or None if the fault lies elsewhere.

    Faults of the account come as bad requests too, with a `code` where the endpoint gives one.
    """
    if error_type not in ("invalid_request_error", "request_too_large"):
        return None
    may_be_the_account = bool(code or _ABOUT_THE_ACCOUNT.search(message))
    if may_be_the_account and not blames_the_row(message):
        return None
    return Reply(without_secrets(message), INVALID_REQUEST)


def blames_the_row(message: str) -> bool:
    """Return whether the message of a rejection says that the row's text was too long or was filtered."""
    return _ABOUT_THE_ROW.search(message) is not None
