"""Sending a journal's requests one by one, several at a time. The SDK waits out rate limits."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from itertools import islice

import anthropic
import msgspec

from prereg.llm.providers.claude.journal import Journal, Reply
from prereg.llm.providers.claude.replies import rejection, reply_of


def send_directly(
    client: anthropic.Anthropic, journal: Journal, concurrency: int, show: Callable[[], None]
) -> None:
    def call(params: bytes) -> Reply:
        try:
            return reply_of(client.messages.create(**msgspec.json.decode(params)))
        except anthropic.APIStatusError as error:
            reply = rejection(error.type, error.api_message or str(error), error.error_code)
            if reply and error.status_code in (400, 413):
                return reply
            raise

    unsent, flying = journal.unsent(), dict[Future[Reply], str]()
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            while True:
                for name, params in islice(unsent, concurrency - len(flying)):
                    flying[pool.submit(call, params)] = name
                if not flying:
                    return
                done = wait(flying, return_when=FIRST_COMPLETED).done
                journal.answer([(flying[future], future.result()) for future in done])
                flying = {future: name for future, name in flying.items() if future not in done}
                show()
        finally:  # after Ctrl-C or an error, what is already being paid for is still kept
            for future in as_completed(flying):
                if not future.exception():
                    journal.answer([(flying[future], future.result())])
