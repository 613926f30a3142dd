"""Deciding what happens to a cell that is about to read a file which may have changed.

In order: a file that the cell may change, that is as registered, or that a cell wrote is read as it is. One
that differed when the run began stops the cell, unless the run is `--as-registered`. Any other is replaced
by its registered bytes, if this machine has them and no program of the plan may have written it.

A tracer asks by running `main` in a process of its own.
"""

import hashlib
import os
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.patterns import PathSet
from prereg.ledger.disk import write_whole
from prereg.registry.format.held_out import HeldFile
from prereg.registry.format.paths import matches
from prereg.registry.pins.snapshot import RegisteredFiles, Registration
from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.startup.prereg_tracer import GO_ON, STOP
from prereg.runner.observing.writers import Writer, Writers


class ReadRules(Struct, kw_only=True):
    """What one cell may read. Files are named by their paths from the study's root."""

    root: str
    entry: str
    """The hash of the entry whose files count."""
    registration: Registration
    traces: str
    """The folder that holds the traces of this plan's cells."""
    copies: str
    """The folder for copies of registered files."""
    held: list[str]
    """The files that differed when the run began, and whose registered bytes are not to be used."""
    pins: list[str]
    """The files that the plan names for this cell, or that the scan of its code found."""
    inputs: list[str]
    """The patterns of the files that the plan says it reads."""
    unpinned: list[str]
    """The patterns of the files that the plan lets change."""
    free_files: PathSet
    """Other files that may differ, such as the tables that the phase `writes`."""
    sealed: dict[str, HeldFile] = {}
    """The held-out files that it must not read, under any name."""
    opens_a_set: bool = False
    private_folders: tuple[str, ...] = ()
    """Where it has the plain text of encrypted sets. Nothing is recorded of what it reads there."""

    def is_free(self, name: str) -> bool:
        return name in self.free_files or (bool(self.unpinned) and matches(name, self.unpinned))


class Referee:
    """Answers by the traces as they are when it is first asked, so each moment needs a new one."""

    def __init__(self, rules: ReadRules, registered: RegisteredFiles) -> None:
        self._rules = rules
        self._registered = registered
        self._held = frozenset(rules.held)
        self.writers = Writers(Path(rules.root), Path(rules.traces))

    def allows(self, name: str, path: str) -> bool:
        """Return whether a file that differs from the registered one may be read as it is."""
        if self._rules.is_free(name):
            return True
        writer = self.writers.writer_of(path)
        if name in self._registered:
            return writer is Writer.CELL and not kind_of(name).is_code
        return writer is not Writer.PERSON

    def answer(self, name: str, path: str) -> str:
        """Return GO_ON, STOP or the path of a copy, for a file that differs from the registered one."""
        if self.allows(name, path):
            return GO_ON
        if self.refuses(name, path):
            return STOP
        return self.copy_of(name) or STOP

    def refuses(self, name: str, path: str) -> bool:
        """Return whether the registered bytes must not stand in for a file that is not allowed as it is."""
        if name in self._held:
            return True
        # A cell that ended after its settings had changed was stopped, so they were no work of its own.
        is_settings = kind_of(name) is FileKind.SETTINGS
        writer = self.writers.writer_of(path, is_registered=True, only_running_cells=is_settings)
        return writer is Writer.PERHAPS_CELL

    def stops(self, name: str, path: str) -> bool:
        """Return whether the answer would be STOP, without making a copy."""
        if self.allows(name, path):
            return False
        return self.refuses(name, path) or self._registered.content(name) is None

    def copy_of(self, name: str) -> str | None:
        """Return the path of a copy of a registered file, or None if this machine has none."""
        content = self._registered.content(name)
        if content is None:
            return None
        digest = hashlib.sha256(content).hexdigest()
        copy = Path(self._rules.copies, digest, os.path.basename(name))
        if not (copy.is_file() and copy.read_bytes() == content):
            write_whole(copy, content, synced=False)
        return str(copy)


def main() -> None:
    """Print the answer for one file. The arguments are the file of rules, its name and its path."""
    rules_file, name, path = sys.argv[1:]
    rules = msgspec.json.decode(Path(rules_file).read_bytes(), type=ReadRules)
    registered = RegisteredFiles(Store(Path(rules.root)), rules.registration)
    answer = GO_ON if registered.is_as_registered(name) else Referee(rules, registered).answer(name, path)
    sys.stdout.buffer.write(os.fsencode(answer))
