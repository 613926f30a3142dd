"""What is sent to Claude, and what its messages and errors mean for one row. Secrets in them are masked.

Responses are read into the structs below, since building the SDK's own objects takes most of a batch's time.
They can form no cycles, so the garbage collector is told to ignore them.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec
from msgspec import Struct

from prereg.ledger.secrets.search import Masker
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


class _Block(Struct, gc=False):
    type: str
    text: str = ""
    thinking: str = ""


class _Usage(Struct, gc=False):
    input_tokens: int
    output_tokens: int
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class Message(Struct, gc=False):
    """This is what is read of the service's answer to one request."""

    content: list[_Block]
    model: str
    usage: _Usage
    stop_reason: str | None = None


class _Error(Struct, gc=False):
    type: str
    message: str


class _ErrorResponse(Struct, gc=False):
    error: _Error


class BatchResult(Struct, gc=False):
    """A result has a message if its type is `succeeded`, and an error if it is `errored`."""

    type: str
    message: Message | None = None
    error: _ErrorResponse | None = None


class BatchItem(Struct, gc=False):
    """An item is one line of a batch's results."""

    custom_id: str
    result: BatchResult


def with_cached_system(params: Params) -> Any:
    """Return a request that asks for its system prompt, such as a rubric, to be cached.

    This has no bearing on the reply, so it is no part of the request in the journal.
    """
    if "system" not in params:
        return params
    block = {"type": "text", "text": params["system"], "cache_control": {"type": "ephemeral"}}
    return {**params, "system": [block]}


def reply_from_message(message: Message, mask: Masker) -> Reply:
    """Return the message's text and usage, with a cause if it was refused, cut off or empty."""
    text = ""
    thoughts = ""
    for block in message.content:
        if block.type == "text":
            text += block.text
        elif block.type == "thinking":
            thoughts += block.thinking
    usage = message.usage
    cached = usage.cache_read_input_tokens or 0
    return Reply(
        text=mask(text),
        cause=_CAUSE_OF_STOP_REASON.get(message.stop_reason or ""),
        model=message.model,
        # The service counts the tokens that it caches, or reads from its cache, apart from the others.
        tokens_in=usage.input_tokens + (usage.cache_creation_input_tokens or 0) + cached,
        tokens_out=usage.output_tokens,
        tokens_cached=cached,
        reasoning=mask(thoughts) if thoughts else None,
    )


def reply_from_error(error_type: str | None, message: str, mask: Masker) -> Reply | None:
    """Return a missing value if the row's text is known to be at fault, and None for any other error."""
    is_about_the_row = error_type == "invalid_request_error" and blames_the_row(message)
    if is_about_the_row or error_type == "request_too_large":
        return Reply(mask(message), INVALID_REQUEST)
    return None


def reply_from_result(result: BatchResult, mask: Masker) -> Reply | None:
    """Return the reply in a batch's result, or None if the request failed for no fault of its row."""
    if result.message:
        return reply_from_message(result.message, mask)
    if result.error:
        return reply_from_error(result.error.error.type, result.error.error.message, mask)
    return None


def read_items(response: Any) -> Iterator[BatchItem]:
    """Yield the items of a batch's results as they arrive. Raises msgspec's DecodeError for a broken one."""
    decoder = msgspec.json.Decoder(BatchItem)
    unfinished_line = b""
    with closing(response):
        # The response's own `iter_lines` also breaks at characters that a reply may hold, such as U+2028.
        for chunk in response.iter_bytes():
            lines, _, unfinished_line = (unfinished_line + chunk).rpartition(b"\n")
            yield from decoder.decode_lines(lines)
    yield from decoder.decode_lines(unfinished_line)


def is_transient(error_type: str | None, message: str) -> bool:
    """Return whether the error says nothing about the request, so that sending it again may succeed."""
    return error_type in _TRANSIENT_ERRORS or _GRAMMAR_TIMEOUT.search(message) is not None
