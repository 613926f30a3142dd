"""Loading, while a cell works, the libraries that it takes to read its table and commit its result."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

_LIBRARIES = ("duckdb", "git")


@contextmanager
def preloading() -> Iterator[None]:
    if sys.modules.keys() >= set(_LIBRARIES):
        yield
        return
    thread = threading.Thread(target=_load, daemon=True)
    thread.start()
    yield
    thread.join()


def _load() -> None:
    for name in _LIBRARIES:
        with suppress(Exception):  # whatever needs it will fail in turn, and say why
            import_module(name)
