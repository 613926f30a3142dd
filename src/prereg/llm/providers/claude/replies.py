"""What the service's messages and errors mean for one row."""

import re

from anthropic.types import Message

from prereg.ledger.secrets import without_secrets
from prereg.llm.providers.claude.journal import Reply

INVALID = "invalid_request"
PASSING = ("rate_limit_error", "overloaded_error", "api_error", "timeout_error")
"""The errors that say nothing of the request, and will pass."""

_CAUSES = {
    "refusal": "refusal",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "schema_enforcement_failed": "unparsed",
}
OF_THE_ROW = re.compile(r"too (long|large)|context (window|limit)|content filter", re.IGNORECASE)
_OF_THE_ACCOUNT = re.compile(
    r"credit|billing|(usage|spend) limit|organi[sz]ation|workspace|account|\bkey\b|disabled|terms",
    re.IGNORECASE,
)


def reply_of(message: Message) -> Reply:
    text = without_secrets("".join(block.text for block in message.content if block.type == "text"))
    cause = _CAUSES.get(message.stop_reason or "") or (None if text.strip() else "empty")
    return Reply(text, cause, message.model, message.usage.input_tokens, message.usage.output_tokens)


def rejection(kind: str | None, message: str, code: str | None = None) -> Reply | None:
    """A missing value, if the error is the row's own fault and sending it again cannot help.

    Faults of the account come as bad requests too, with a `code` where the endpoint gives one.
    """
    is_bad_request = kind in ("invalid_request_error", "request_too_large")
    is_own = is_bad_request and (OF_THE_ROW.search(message) or not (code or _OF_THE_ACCOUNT.search(message)))
    return Reply(without_secrets(message), INVALID) if is_own else None
