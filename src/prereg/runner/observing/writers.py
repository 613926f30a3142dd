"""Telling a file that the plan's own cells wrote from one that a person edited.

The trace of each cell that may have written to the working tree is kept on this machine, together with the
times between which the cell ran.
"""

import os
import shutil
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from prereg.runner.observing.file_kinds import FileKind, kind_of
from prereg.runner.observing.programs import Programs
from prereg.runner.observing.startup.prereg_tracer import CHANGED_NS, LOG_PREFIX, MODIFIED_NS, stamp_of
from prereg.runner.observing.trace import BEGAN, Trace

_ALIVE, _ENDED = "alive", ".ended"
_SUMMARY = f"{LOG_PREFIX}.summary"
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
    (trace.folder / _SUMMARY).write_bytes(trace.summary_of_writes())
    ended = trace.folder.rename(trace.folder.with_suffix(_ENDED))
    for file in ended.iterdir():
        if file.name not in (BEGAN, _ALIVE, _SUMMARY):
            file.unlink()


class Writers:
    """Reads the traces of one plan's cells, both running and ended."""

    def __init__(self, root: Path, traces: Path) -> None:
        self._root = root
        self._folder = traces
        self._traces: dict[Path, Trace] = {}

    def writer_of(
        self,
        path: str,
        *,
        changed_ns: int | None = None,
        is_registered: bool = False,
        only_running_cells: bool = False,
    ) -> Writer:
        """Return who last changed or deleted the file at an absolute path, or who did at a given time."""
        if changed_ns is None and (stamp := stamp_of(path)):
            changed_ns = stamp[CHANGED_NS]
        writer = Writer.PERSON
        for period in self._periods:
            if changed_ns is not None and not period.start_ns <= changed_ns <= period.end_ns:
                continue
            trace = self._trace(period.folder)
            # A folder is logged as written when it is renamed, as a finished checkpoint often is.
            if path in trace.written or not trace.written.isdisjoint(map(str, Path(path).parents)):
                return Writer.CELL
            if only_running_cells and period.has_ended:
                continue
            if _may_write_unseen(trace, path, is_registered):
                writer = Writer.PERHAPS_CELL
        return writer

    @cached_property
    def _periods(self) -> list[_Period]:
        periods = []
        traces = str(self._folder)
        for name in os.listdir(traces) if os.path.isdir(traces) else ():
            read_period = _ended_period if name.endswith(_ENDED) else _period
            if period := read_period(traces, name):
                periods.append(period)
        return periods

    def _trace(self, folder: Path) -> Trace:
        if folder not in self._traces:
            trace = self._traces[folder] = Trace(folder, Programs(self._root))
            trace.update()
            if not folder.exists():  # its cell has just ended
                trace.folder = folder.with_suffix(_ENDED)
                trace.update()
        return self._traces[folder]


def _period(traces: str, name: str) -> _Period | None:
    """Return when the cell with this trace ran, or None if the trace is not there or not begun."""
    folder = Path(traces, name)
    began, alive = stamp_of(f"{folder}/{BEGAN}"), stamp_of(f"{folder}/{_ALIVE}")
    if not began:
        return None
    slack = 0 if folder.suffix == _ENDED else _HEARTBEAT_SLACK_NS
    return _Period(folder, began[MODIFIED_NS], (alive or began)[MODIFIED_NS] + slack)


_ended_period = cache(_period)
"""A trace that has ended never changes, and each cell of a sweep asks about all those before it."""


def _may_write_unseen(trace: Trace, path: str, is_registered: bool) -> bool:
    kind = kind_of(path)
    if kind.is_code or path.endswith(".env"):
        return False
    if trace.programs.untraced:
        return True
    # Compiled code saves text too, such as a tokenizer's JSON, but hardly over a registered file.
    return trace.has_native_code and (kind is FileKind.DATA or (kind is FileKind.TEXT and not is_registered))
