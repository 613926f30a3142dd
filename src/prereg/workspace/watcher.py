"""What a run tells whoever is watching. Only the command line prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.errors import Exit


class Watcher:
    """Ignores everything. Override what you want to show."""

    @contextmanager
    def working(self, name: str, position: int, total: int, log: Path) -> Iterator[None]:
        """Wraps the work on one cell, the `position`th of the `total` that its phase has to run."""
        yield

    def started(self, name: str, position: int, total: int) -> None:
        """In place of `working`, for a cell that runs beside others."""

    def logs_to(self, name: str, log: Path) -> None:
        """Hear where a cell that has been started or submitted writes its log."""

    def sent(self, phase: str, what: str) -> None:
        pass

    def progress(self, text: str) -> None:
        """How far the cell in hand has got, if its phase says."""

    def finished(self, name: str, status: str, seconds: float, rows: int | None) -> None:
        pass

    def decided(self, gate: str, verdict: str) -> None:
        pass

    def committing(self, untracked: list[str]) -> None:
        """These files of the user's are about to go into git for the first time."""

    def problem(self, message: str) -> None:
        pass

    def warning(self, message: str) -> None:
        pass


class Notices:
    """Says each thing once, though many cells may have it to say, and remembers the exit codes."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._said: set[str] = set()
        self.codes: set[Exit] = set()

    def problem(self, code: Exit, message: str) -> None:
        self.codes.add(code)
        self._once(self._watcher.problem, message)

    def warning(self, message: str) -> None:
        self._once(self._watcher.warning, message)

    def _once(self, say: Callable[[str], None], message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)
