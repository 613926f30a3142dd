"""Importing a large library without waiting for the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect no garbage during this block, which should make only objects that last, as an import does.

    Otherwise, searching the new objects over and over takes a quarter of the time that it takes to import
    transformers or Claude's SDK. Load no weights in the block: its garbage may wait long to be collected.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This pair moves every object to the oldest generation without a search. It can still be collected.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
