"""Reading the logs that a cell's Python processes leave."""

import io
import marshal
from collections import Counter
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from prereg.runner.observing.programs import Programs
from prereg.runner.observing.startup.prereg_tracer import LOG_PREFIX

FileStamp = tuple[int, int, int, int]
"""A file's inode, size, and the times at which its content and its inode last changed."""

_UNTRACED_PYTHON = "untraced-python"
"""`sitecustomize` leaves this file in a Python that is too old for the tracer."""


class Trace(Struct):
    """What the tracers in a cell's processes have logged so far. Paths are absolute."""

    folder: Path
    programs: Programs
    has_python: bool = False
    has_native_code: bool = False
    import_folders: set[str] = set()
    opened: Counter[str] = field(default_factory=Counter)
    """The listed files that were read in place, with how often each was not seen to close unchanged."""
    served: set[str] = set()
    """The changed files whose registered bytes were read."""
    stopped_at: set[str] = set()
    unlisted: dict[str, FileStamp] = {}
    """The other files that were read, as they were at the first read."""
    written: set[str] = set()
    whole_folders: set[str] = set()
    listings: dict[str, bool] = {}
    """The folders that were listed, with whether modules are imported from each."""
    variables: set[str] = set()
    packages: set[tuple[str, str]] = set()
    """Each top-level module, with the folder that it was imported from."""
    _positions: dict[Path, int] = {}

    def update(self) -> None:
        """Take in the events that have been logged since the last call."""
        if (self.folder / _UNTRACED_PYTHON).exists():
            self.programs.add(["python"], keeps_tracing=False)
        for log in self.folder.glob(f"{LOG_PREFIX}*"):
            with log.open("rb") as file:
                start = file.seek(self._positions.get(log, 0))
                events = io.BytesIO(file.read())
            while True:
                try:
                    event = marshal.load(events)
                except EOFError:
                    break
                self._positions[log] = start + events.tell()
                self._add(event)

    def note_command(self, words: list[str]) -> None:
        """Log the cell's own command, as a tracer logs those that it starts."""
        (self.folder / LOG_PREFIX).write_bytes(marshal.dumps(("program", words, True)))
        self.update()

    def note_silent_python(self) -> None:
        """Once the cell has ended, count Python as untraced if it was started and never logged that.

        A program of that name may be a script that goes into a container, for one.
        """
        if self.programs.expects_tracing and not self.has_python:
            (self.folder / _UNTRACED_PYTHON).touch()
            self.update()

    def started_at_ns(self) -> int:
        """Return when the cell's command was noted, by the clock of the file system."""
        return (self.folder / LOG_PREFIX).stat().st_mtime_ns

    @property
    def has_blind_spots(self) -> bool:
        return self.has_native_code or bool(self.programs.untraced)

    def was_seen(self, path: str) -> bool:
        return path in self.opened or path in self.served

    def _add(self, event: tuple[Any, ...]) -> None:
        match event:
            case ("started", folders):
                self.has_python = True
                self.import_folders.update(folders)
            case ("opened", path):
                self.opened[path] += 1
            case ("closed", path):
                self.opened[path] -= 1
            case ("served", path):
                self.served.add(path)
            case ("stopped", path):
                self.stopped_at.add(path)
            case ("read", path, stamp) if stamp and path not in self.written:
                self.unlisted.setdefault(path, stamp)
            case ("wrote", path):
                self.written.add(path)
            case ("folder", folder):
                self.whole_folders.add(folder)
            case ("listed", folder, is_import_folder):
                self.listings[folder] = is_import_folder
            case ("variable", name):
                self.variables.add(name)
            case ("package", name, folder):
                self.packages.add((name, folder))
            case ("native",):
                self.has_native_code = True
            case ("program", words, keeps_tracing):
                self.programs.add(list(words), keeps_tracing=keeps_tracing)
