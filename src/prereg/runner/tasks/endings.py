"""How a task ended, and the file in the attempt's folder that keeps this until it is in the ledger.

An ending is written only after the output is on disk. So a run that dies before it has recorded finished
work, or that is no longer there when a Slurm job ends, loses nothing: the next run finds the ending.
"""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.stamps import stamp
from prereg.artifacts.store import Store
from prereg.errors import Exit
from prereg.ledger.disk import read_if_there, sync, write_whole
from prereg.registry.format.phase import Pins
from prereg.registry.format.reads import Reads
from prereg.registry.pins.differences import describe_mismatch

# These are in an attempt's folder.
OUT = "out"
_ENDING = "ending"
WROTE_NOTHING_ELSE = "wrote-nothing-else"
"""This empty file says that a command was seen to write nothing outside its own folders."""


class Failure(NamedTuple):
    """What to tell the user about a cell that failed, and the exit code that it gives the run."""

    exit_code: Exit
    message: str
    needs_log: bool = False
    """Whether only the cell's log can say what went wrong."""


class Ending(Struct, omit_defaults=True):
    """How the work of an attempt ended."""

    code: int | None
    """The exit code, as a command would give it. It is None if the work never began."""
    facts: dict[str, str] = {}
    problem: Failure | None = None
    """Why the work failed, if more is known than the exit code."""
    changed: list[str] = []
    """The files that differ from the registered ones, and that the work has or may have read."""
    touched: list[str] = []
    """Those of them that it may have written itself. If none changed, those that were edited and put back."""
    sealed: dict[str, str] = {}
    """The files that it was not to read, each with the held-out file that it is or is a copy of."""
    reads: Reads | None = None
    """What a command read."""
    packages: dict[str, str] = {}
    """The packages that a worker had imported, with their versions."""
    seconds: float | None = None
    """How long the work took, where the run could not time it."""
    output: str = ""
    """The output's name in the store, once the runner is about to move it there."""


class PinWatch:
    """Notices changes to the files of work that is not observed, because its pins are all that it reads."""

    def __init__(self, store: Store, pins: Pins) -> None:
        self._store = store
        self._pins = pins
        self._stamps = {path: stamp(store.root / path) for path in pins if (store.root / path).exists()}

    def changed_files(self) -> list[str]:
        """Return the files that differ from their pins now."""
        return [path for path, pin in self._pins.items() if describe_mismatch(self._store, path, pin, "")]

    def add_to(self, ending: Ending) -> Ending:
        """Note in the ending what has happened to the pinned files, and return it."""
        ending.changed = self.changed_files()
        if ending.changed:
            ending.touched = ending.changed
            return ending
        for path in self._pins:
            if stamp(self._store.root / path).was_written_since(self._stamps.get(path)):
                ending.touched.append(path)
        return ending


def write_ending(folder: Path, ending: Ending) -> None:
    """Make sure that an attempt's output is on disk, and then leave its ending beside it."""
    if not ending.output:  # Otherwise the store has made its own copy, and synced that.
        for name in files_in(folder / OUT):
            file = folder / OUT / name
            if file.is_file():
                sync(file)
    write_whole(folder / _ENDING, msgspec.json.encode(ending), synced=False)


def read_ending(folder: Path) -> Ending | None:
    """Return the ending that was left in an attempt's folder, or None if there is no whole one."""
    try:
        return msgspec.json.decode(read_if_there(folder / _ENDING), type=Ending)
    except msgspec.DecodeError:
        return None
