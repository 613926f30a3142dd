"""Getting ready for the next step while this one waits for a process, a disk or an import."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module

_FOR_RECORDING = ("duckdb", "git")


@contextmanager
def meanwhile(prepare: Callable[[], object]) -> Iterator[None]:
    """`prepare` only fills caches. If it fails, so will the step that it prepares for, which says why."""

    def quietly() -> None:
        with suppress(Exception):
            prepare()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    yield
    thread.join()


def importing_ahead() -> AbstractContextManager[None]:
    """While a cell works, load what it takes to read its table and commit its result."""
    names = [name for name in _FOR_RECORDING if name not in sys.modules]
    return meanwhile(lambda: list(map(import_module, names))) if names else nullcontext()
