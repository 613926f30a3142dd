"""Loading what a run will need for its results, while it waits for git and for its first cell.

Nothing depends on it: whatever fails to load here is loaded again where it is used, and fails there.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from prereg.registry.format.plan import Plan
from prereg.workspace.workspace import Workspace


class Preloader:
    """Loads each thing at most once in a run, in a thread of its own."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._threads: dict[str, threading.Thread] = {}

    def open_engine(self) -> None:
        """Begin to open DuckDB, which every run that records anything needs."""
        self._begin("engine", self._workspace.lazy_engine.as_it_is)

    def import_numpy_for(self, plan: Plan) -> None:
        """Begin to import numpy, if the plan has an interval.

        Call `wait` before anything else may import a part of numpy, which would find it half made.
        """
        if "numpy" not in self._threads and _has_interval(plan):
            self._begin("numpy", lambda: import_module("numpy"))

    def wait(self) -> None:
        """Return once all that was begun has loaded."""
        for thread in self._threads.values():
            if thread.is_alive():
                thread.join()

    def _begin(self, name: str, load: Callable[[], object]) -> None:
        def load_quietly() -> None:
            with suppress(Exception):
                load()

        if name not in self._threads:
            self._threads[name] = threading.Thread(target=load_quietly, daemon=True)
            self._threads[name].start()


def _has_interval(plan: Plan) -> bool:
    for estimate in plan.estimates.values():
        if any(leaf.cluster is not None for leaf in estimate.leaves()):
            return True
    return False
