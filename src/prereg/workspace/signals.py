"""Holding Ctrl-C back for the moment that it takes to finish a record."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off the signals that stop a command until the context ends, and then raise the first of them."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python delivers signals to the main thread only
        return
    received: list[int] = []

    def hold(number: int, _frame: object) -> None:
        received.append(number)

    earlier_handlers = {}
    for number in STOP_SIGNALS:
        earlier_handlers[number] = signal.signal(number, hold)
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
