"""Repeating a step in the background for as long as a command runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FIRST_PAUSE_S = 0.1
"""A command that has ended by then is spared the step."""


@contextmanager
def repeating(step: Callable[[], None], pause_s: float) -> Iterator[None]:
    """Take a step after a tenth of a second, and again after each pause. None outlasts the block."""
    has_ended = threading.Event()

    def repeat() -> None:
        has_ended.wait(_FIRST_PAUSE_S)
        while not has_ended.is_set():
            step()
            has_ended.wait(pause_s)

    thread = threading.Thread(target=repeat, daemon=True)
    try:
        thread.start()
        yield
    finally:
        has_ended.set()
        if thread.is_alive():
            thread.join()
