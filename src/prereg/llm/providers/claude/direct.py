"""Sending a journal's requests as direct calls, several at a time. The SDK waits out rate limits."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from itertools import islice

import anthropic
import msgspec

from prereg.llm.providers.claude.journal import Journal, Reply
from prereg.llm.providers.claude.replies import is_transient, reply_from_error, reply_from_message

_TRIES = 5
"""The SDK never repeats a bad request, so one that is rejected for a passing reason is sent so many times."""


def send_directly(
    client: anthropic.Anthropic, journal: Journal, concurrency: int, report_progress: Callable[[], None]
) -> None:
    """Send every unsent request and store its reply. Raises the SDK's error for a fault that is no row's."""
    unsent = journal.unsent()
    running: dict[Future[Reply], str] = {}
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            while True:
                for request_id, params in islice(unsent, concurrency - len(running)):
                    running[pool.submit(_call, client, params)] = request_id
                if not running:
                    return
                finished = wait(running, return_when=FIRST_COMPLETED).done
                journal.add_replies([(running[call], call.result()) for call in finished])
                for call in finished:
                    del running[call]
                report_progress()
        finally:
            # After Ctrl-C or an error, the calls that are already being paid for are still kept.
            for call in as_completed(running):
                if not call.exception():
                    journal.add_replies([(running[call], call.result())])


def _call(client: anthropic.Anthropic, params: bytes, tries_left: int = _TRIES) -> Reply:
    try:
        return reply_from_message(client.messages.create(**msgspec.json.decode(params)))
    except anthropic.APIStatusError as error:
        message = error.api_message or str(error)
        if reply := reply_from_error(error.type, message):
            return reply
        if error.status_code == 400 and is_transient(error.type, message) and tries_left > 1:
            return _call(client, params, tries_left - 1)
        raise
