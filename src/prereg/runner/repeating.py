"""Repeating a step in the background for as long as a command runs.

Starting and ending a thread costs about as much as a short command. So one timer starts the threads of
whatever is still going on when it rings, and a command that has ended by then never had one.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_MOST_DELAY_S = 0.1


@contextmanager
def repeating(step: Callable[[], None], pause_s: float) -> Iterator[None]:
    """Take a step within a tenth of a second, and again after each pause. None outlasts the block."""
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.is_set():
            step()
            has_ended.wait(pause_s)

    thread = threading.Thread(target=repeat, daemon=True)
    try:
        _starter.add(thread)
        yield
    finally:
        has_ended.set()
        _starter.withdraw(thread)
        if thread.is_alive():
            thread.join()


class _LateStarter:
    """Starts each thread that it is given a little later, unless it has been withdrawn."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)  # A forked process has none of its parent's threads.

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._waiting: set[threading.Thread] = set()
        self._has_timer = False

    def add(self, thread: threading.Thread) -> None:
        with self._lock:
            self._waiting.add(thread)
            if not self._has_timer:
                timer = threading.Timer(_MOST_DELAY_S, self._start_waiting)
                timer.daemon = True
                timer.start()
                self._has_timer = True

    def withdraw(self, thread: threading.Thread) -> None:
        with self._lock:
            self._waiting.discard(thread)

    def _start_waiting(self) -> None:
        with self._lock:
            self._has_timer = False
            while self._waiting:
                self._waiting.pop().start()


_starter = _LateStarter()
