"""Importing a large library, or working beside one, without waiting for the garbage collector."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect no garbage during this block, which should make only objects that last, as an import does.

    Otherwise, searching the new objects over and over takes a quarter of the time that it takes to import
    transformers or Claude's SDK. Load no weights in the block: its garbage may wait long to be collected.
    """
    was_enabled = gc.isenabled()
    module_count = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > module_count:
            # This pair moves every object to the oldest generation, where it can still be collected. It also
            # puts off the next full collection, so it must not happen again for every cell.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextmanager
def collector_slowed() -> Iterator[None]:
    """Collect garbage seldom during this block, which may make cycles, but none that holds much memory.

    Otherwise, objects that last for one batch seem old, and set off searches of all that torch imported.
    """
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
