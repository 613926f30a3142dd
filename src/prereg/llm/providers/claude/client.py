"""Getting every request in a journal answered by Claude, or saying why that failed."""

from functools import partial

import anthropic
import msgspec

from prereg.ledger.secrets.search import Masker, masker
from prereg.llm.providers.base import CONNECT_TIMEOUT_S, RETRIES, TIMEOUT_S, Delivery
from prereg.llm.providers.claude.batches import BatchSender
from prereg.llm.providers.claude.messages import (
    Message,
    is_transient,
    reply_from_error,
    reply_from_message,
    with_cached_system,
)
from prereg.llm.providers.direct import send_directly
from prereg.llm.providers.journal import Journal, Params
from prereg.llm.providers.replies import NOTHING_LOST, Reply, call_failed
from prereg.plugins import PhaseError

_TRIES = 5
"""The SDK never repeats a bad request, so one that is rejected for a passing reason is sent so many times."""


def answer_all(journal: Journal, delivery: Delivery) -> None:
    """Get a reply to every request. Raises PhaseError if any has none."""
    timeout = anthropic.Timeout(TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
    with anthropic.Anthropic(max_retries=RETRIES, timeout=timeout) as client:
        if not (client.api_key or client.auth_token or client.credentials):
            raise PhaseError("there is no key for Claude. Set ANTHROPIC_API_KEY.")
        sender = BatchSender(client, journal, delivery.progress.report)
        try:
            # An earlier attempt may have left batches open, even if this one makes direct calls.
            sender.collect_open_batches()
            if delivery.via == "batch":
                sender.send_all()
            else:
                send_directly(partial(_call, client, masker()), journal, delivery)
        except anthropic.APIStatusError as error:
            raise call_failed("Claude", error.status_code, error.api_message or str(error)) from None
        except (anthropic.AnthropicError, msgspec.DecodeError) as error:
            raise call_failed("Claude", None, str(error)) from None
    counts = journal.counts()
    if unanswered := counts.total - counts.answered:
        raise PhaseError(f"{unanswered:,} requests still fail: {sender.last_fault}. {NOTHING_LOST}")


def _call(client: anthropic.Anthropic, mask: Masker, params: Params, tries_left: int = _TRIES) -> Reply:
    """Make one direct call. The SDK waits out rate limits."""
    try:
        # As with batches, the SDK's `create` would copy the request's objects.
        content = msgspec.json.encode(with_cached_system(params))
        response = client.post("/v1/messages", content=content, cast_to=bytes)
        return reply_from_message(msgspec.json.decode(response, type=Message), mask)
    except anthropic.APIStatusError as error:
        message = error.api_message or str(error)
        if reply := reply_from_error(error.type, message, mask):
            return reply
        if error.status_code == 400 and is_transient(error.type, message) and tries_left > 1:
            return _call(client, mask, params, tries_left - 1)
        raise
