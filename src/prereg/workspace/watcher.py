"""What a run tells whoever is watching. Only the command line prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.errors import Exit


class Watcher:
    """Hears what a command is doing. This one ignores everything, so override what you want to show."""

    @contextmanager
    def working(self, name: str, position: int, total: int, log: Path) -> Iterator[None]:
        """Wrap the work on one cell, the `position`th of the `total` that its phase has to run."""
        yield

    def started(self, name: str, position: int, total: int) -> None:
        """Hear that a cell has started beside others. For such a cell, this takes the place of `working`."""

    def logs_to(self, name: str, log: Path) -> None:
        """Hear where a cell that has been started or submitted writes its log."""

    def sent(self, phase: str, what: str) -> None:
        """Hear that a phase's work has been handed to a scheduler. `what` says which work."""

    def progress(self, text: str) -> None:
        """Hear how far the cell in hand has got, if its phase says."""

    def finished(self, name: str, status: str, seconds: float, rows: int | None) -> None:
        """Hear how a cell ended. `rows` is None if it gave no table."""

    def decided(self, gate: str, verdict: str) -> None:
        """Hear a verdict that has just been recorded."""

    def committing(self, untracked: list[str]) -> None:
        """Hear which files of the user's are about to go into git for the first time."""

    def problem(self, message: str) -> None:
        """Hear of something that keeps a part of the work from being done."""

    def warning(self, message: str) -> None:
        """Hear of something that the user should know, and that stops no work."""


class Notices:
    """Says each thing once, though many cells may have it to say, and remembers the exit codes."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._said: set[str] = set()
        self.codes: set[Exit] = set()

    def problem(self, code: Exit, message: str) -> None:
        """Report a problem, and note the exit code that it calls for."""
        self.codes.add(code)
        self._once(self._watcher.problem, message)

    def warning(self, message: str) -> None:
        """Pass a warning on, unless it has been said already."""
        self._once(self._watcher.warning, message)

    def _once(self, say: Callable[[str], None], message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)
