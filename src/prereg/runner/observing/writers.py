"""Telling a file that the plan's own cells wrote from one that a person edited.

The trace of each cell that may have written to the working tree is kept on this machine, together with the
times between which the cell ran.
"""

import os
import shutil
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.programs import Programs
from prereg.runner.observing.startup.prereg_tracer import LOG_PREFIX, TABLE, stamp_of
from prereg.runner.observing.trace import Trace

_ALIVE, _ENDED = "alive", ".ended"
_HEARTBEAT_SLACK_NS = 5_000_000_000


class Writer(Enum):
    PERSON = auto()
    CELL = auto()
    PERHAPS_CELL = auto()
    """The file changed while a cell was running whose writes cannot all be seen."""


class _Period(NamedTuple):
    folder: Path
    start_ns: int
    end_ns: int

    @property
    def has_ended(self) -> bool:
        return self.folder.suffix == _ENDED


def mark_alive(trace: Trace) -> None:
    """Note that a cell is still running. If its runner is killed, the last note stands for its end."""
    (trace.folder / _ALIVE).touch()


def keep_if_needed(trace: Trace) -> None:
    """End a cell's trace. Processes that outlive the cell find its folder gone, and log no more."""
    if not (trace.written or trace.has_blind_spots):
        shutil.rmtree(trace.folder, ignore_errors=True)
        return
    mark_alive(trace)
    (trace.folder / TABLE).unlink(missing_ok=True)
    trace.folder.rename(trace.folder.with_suffix(_ENDED))


class Writers:
    """Reads the traces of one plan's cells, both running and ended."""

    def __init__(self, root: Path, traces: Path) -> None:
        self._root = root
        self._folder = traces
        self._traces: dict[Path, Trace] = {}

    def writer_of(self, path: str, *, only_running_cells: bool = False) -> Writer:
        """Return who last changed the file at an absolute path, or deleted it."""
        stamp = stamp_of(path)
        writer = Writer.PERSON
        for period in self._periods:
            if stamp and not period.start_ns <= stamp[3] <= period.end_ns:
                continue
            trace = self._trace(period.folder)
            if path in trace.written:
                return Writer.CELL
            if _may_write_unseen(trace, path) and not (only_running_cells and period.has_ended):
                writer = Writer.PERHAPS_CELL
        return writer

    @cached_property
    def _periods(self) -> list[_Period]:
        periods = []
        for name in os.listdir(self._folder) if self._folder.is_dir() else ():
            folder = self._folder / name
            began, alive = stamp_of(f"{folder}/{LOG_PREFIX}"), stamp_of(f"{folder}/{_ALIVE}")
            if began:
                slack = 0 if folder.suffix == _ENDED else _HEARTBEAT_SLACK_NS
                periods.append(_Period(folder, began[2], (alive or began)[2] + slack))
        return periods

    def _trace(self, folder: Path) -> Trace:
        if folder not in self._traces:
            trace = self._traces[folder] = Trace(folder, Programs(self._root))
            with suppress(FileNotFoundError):
                trace.update()
            if not folder.exists():  # its cell has just ended
                trace.folder = folder.with_suffix(_ENDED)
                trace.update()
        return self._traces[folder]


def _may_write_unseen(trace: Trace, path: str) -> bool:
    kind = kind_of(path)
    if trace.programs.untraced:
        return not kind.is_code
    return trace.has_native_code and kind is FileKind.DATA
