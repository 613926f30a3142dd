"""Reading the logs that a cell's Python processes leave."""

import io
import marshal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from prereg.runner.observing.programs import Programs
from prereg.runner.observing.startup.prereg_tracer import LOG_PREFIX

FileStamp = tuple[int, int, int, int]
"""A file's inode, size, and the times at which its content and its inode last changed."""

BEGAN = "began"
"""This file is as old as the cell, by the clock of the file system."""
_NATIVE_READERS = frozenset(("duckdb", "pyarrow", "polars", "h5py", "safetensors"))
_UNTRACED_PYTHON = "untraced-python"
"""`sitecustomize` leaves this file in a Python that is too old for the tracer."""


class Trace(Struct):
    """What the tracers in a cell's processes have logged so far. Paths are absolute."""

    folder: Path
    programs: Programs
    started_at_ns: int = 0
    has_python: bool = False
    has_native_code: bool = False
    import_folders: set[str] = set()
    opened: Counter[str] = field(default_factory=Counter)
    """The listed files that were read in place, with how often each was not seen to close unchanged."""
    served: set[str] = set()
    """The changed files whose registered bytes were read."""
    stopped_at: set[str] = set()
    sealed_at: dict[str, str] = {}
    """The files at which it was stopped for being held out, each with the name of the original."""
    unlisted: dict[str, FileStamp] = {}
    """The other files that were read, as they were at the first read."""
    missing: set[str] = set()
    written: set[str] = set()
    copies: dict[tuple[str, FileStamp], str] = {}
    """Where each table was copied to that was read and then written, by its path and its stamp until then."""
    whole_folders: set[str] = set()
    listings: dict[str, bool] = {}
    """The folders that were listed, with whether modules are imported from each."""
    variables: set[str] = set()
    has_copied_variables: bool = False
    packages: set[tuple[str, str]] = set()
    """Each top-level module, with the folder that it was imported from."""
    _positions: dict[Path, int] = {}

    def update(self) -> None:
        """Take in the events that have been logged since the last call."""
        if (self.folder / _UNTRACED_PYTHON).exists():
            self.programs.add(["python"], keeps_tracing=False)
        for log in self._logs():
            events = io.BytesIO()
            with suppress(FileNotFoundError), log.open("rb") as file:  # Its cell may have just ended.
                start = file.seek(self._positions.get(log, 0))
                events = io.BytesIO(file.read())
            while True:
                try:
                    event = marshal.load(events)
                except EOFError:
                    break
                self._positions[log] = start + events.tell()
                self._add(event)

    def _logs(self) -> list[Path]:
        try:
            return [file for file in self.folder.iterdir() if file.name.startswith(LOG_PREFIX)]
        except FileNotFoundError:
            return []

    def note_command(self, words: list[str]) -> None:
        """Log the cell's own command, as a tracer logs those that it starts."""
        (self.folder / BEGAN).touch()
        self.started_at_ns = (self.folder / BEGAN).stat().st_mtime_ns
        (self.folder / LOG_PREFIX).write_bytes(marshal.dumps(("program", words, True)))
        self.update()

    def note_silent_python(self) -> None:
        """Once the cell has ended, count Python as untraced if it was started and never logged that.

        A program of that name may be a script that goes into a container, for one.
        """
        if self.programs.expects_tracing and not self.has_python:
            (self.folder / _UNTRACED_PYTHON).touch()
            self.update()

    def summary_of_writes(self) -> bytes:
        """Return a log of only what the cell may have written. A full one may hold a secret argument."""
        events: list[tuple[str, ...]] = [("wrote", path) for path in self.written]
        events += [("untraced", name) for name in self.programs.untraced]
        if self.has_native_code:
            events.append(("native",))
        return b"".join(map(marshal.dumps, events))

    @property
    def has_native_reader(self) -> bool:
        """Whether a library was imported that opens data files in compiled code."""
        return any(module in _NATIVE_READERS for module, _ in self.packages)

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
            case ("sealed", path, original):
                self.sealed_at[path] = original
            case ("read", path, stamp) if stamp and path not in self.written:
                self.unlisted.setdefault(path, stamp)
            case ("missing", path):
                self.missing.add(path)
            case ("wrote", path):
                self.written.add(path)
            case ("copied", path, stamp, copy):
                self.copies[path, stamp] = copy
            case ("folder", folder):
                self.whole_folders.add(folder)
            case ("listed", folder, is_import_folder):
                self.listings[folder] = is_import_folder
            case ("variable", name):
                self.variables.add(name)
            case ("copied variables",):
                self.has_copied_variables = True
            case ("untraced", name):
                self.programs.untraced.add(name)
            case ("package", name, folder):
                self.packages.add((name, folder))
            case ("native",):
                self.has_native_code = True
            case ("program", words, keeps_tracing):
                self.programs.add(list(words), keeps_tracing=keeps_tracing)
