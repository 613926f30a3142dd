"""What is sent to Claude, and what its messages and errors mean for one row. Secrets in them are masked."""

import re
from typing import Any

from anthropic.types import Message

from prereg.ledger.secrets.search import without_secrets
from prereg.llm.providers.journal import Params
from prereg.llm.providers.replies import INVALID_REQUEST, REFUSAL, TRUNCATED, UNPARSED, Reply, blames_the_row

_TRANSIENT_ERRORS = ("rate_limit_error", "overloaded_error", "api_error", "timeout_error")
_CAUSE_OF_STOP_REASON = {
    "refusal": REFUSAL,
    "max_tokens": TRUNCATED,
    "model_context_window_exceeded": TRUNCATED,
    "schema_enforcement_failed": UNPARSED,
}
_GRAMMAR_TIMEOUT = re.compile(r"grammar compilation timed out", re.IGNORECASE)


def with_cached_system(params: Params) -> Any:
    """Return a request that asks for its system prompt, such as a rubric, to be cached.

    This has no bearing on the reply, so it is no part of the request in the journal.
    """
    if "system" not in params:
        return params
    block = {"type": "text", "text": params["system"], "cache_control": {"type": "ephemeral"}}
    return {**params, "system": [block]}


def reply_from_message(message: Message) -> Reply:
    """Return the message's text and usage, with a cause if it was refused, cut off or empty."""
    text = "".join(block.text for block in message.content if block.type == "text")
    thoughts = "".join(block.thinking for block in message.content if block.type == "thinking")
    usage = message.usage
    cached = usage.cache_read_input_tokens or 0
    return Reply(
        text=without_secrets(text),
        cause=_CAUSE_OF_STOP_REASON.get(message.stop_reason or ""),
        model=message.model,
        # The service counts the tokens that it caches, or reads from its cache, apart from the others.
        tokens_in=usage.input_tokens + (usage.cache_creation_input_tokens or 0) + cached,
        tokens_out=usage.output_tokens,
        tokens_cached=cached,
        reasoning=without_secrets(thoughts) if thoughts else None,
    )


def reply_from_error(error_type: str | None, message: str) -> Reply | None:
    """Return a missing value if the row's text is known to be at fault, and None for any other error."""
    is_about_the_row = error_type == "invalid_request_error" and blames_the_row(message)
    if is_about_the_row or error_type == "request_too_large":
        return Reply(without_secrets(message), INVALID_REQUEST)
    return None


def is_transient(error_type: str | None, message: str) -> bool:
    """Return whether the error says nothing about the request, so that sending it again may succeed."""
    return error_type in _TRANSIENT_ERRORS or _GRAMMAR_TIMEOUT.search(message) is not None
