"""Sending a journal's requests as direct calls, several at a time."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from itertools import islice

from prereg.llm.providers.base import Delivery
from prereg.llm.providers.journal import Journal, Params
from prereg.llm.providers.replies import Reply


def send_directly(call: Callable[[Params], Reply], journal: Journal, delivery: Delivery) -> None:
    """Store what `call` returns for each unsent request. If it raises, no further request is sent."""
    unsent = journal.unsent()
    running: dict[Future[Reply], str] = {}
    with ThreadPoolExecutor(delivery.concurrency) as pool:
        try:
            while True:
                for request in islice(unsent, delivery.concurrency - len(running)):
                    running[pool.submit(call, request.params)] = request.id
                if not running:
                    return
                finished = wait(running, return_when=FIRST_COMPLETED).done
                journal.add_replies([(running[future], future.result()) for future in finished])
                for future in finished:
                    del running[future]
                delivery.progress.report_if_due()
        finally:
            # After Ctrl-C or an error, the calls that are already being paid for are still kept.
            for future in as_completed(running):
                if not future.exception():
                    journal.add_replies([(running[future], future.result())])
