"""Learning from Linux's inotify whether anything on this machine has read a file since it changed.

inotify cannot say which process read a file. So its "no" clears a cell, and its "yes" only means "perhaps".
It is called through ctypes, because the libraries for it leave out reads, or are slow to import.
"""

import os
import struct
import sys
from collections.abc import Collection
from functools import cache
from typing import Any

_READ = 0x01 | 0x10  # IN_ACCESS, IN_CLOSE_NOWRITE
_CHANGED = 0x02 | 0x80 | 0x100  # IN_MODIFY, IN_MOVED_TO, IN_CREATE
_OVERFLOW = 0x4000
_EVENT = struct.Struct("iIII")
"""The watch, the kind of event, a cookie, and the length of the name that follows."""

_idle_descriptors: list[int] = []
"""These watch nothing, and are kept for later cells: the kernel takes over ten milliseconds to close one."""
os.register_at_fork(after_in_child=_idle_descriptors.clear)  # Two processes would take each other's events.


class OpenWatch:
    """A watch that the system refused, or that lost events, can tell nothing."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._folders: dict[int, str] = {}
        self._inodes: dict[str, int] = {}
        self.read: set[str] = set()
        self._changed: set[str] = set()
        self._read_after_change: set[str] = set()

    def start(self, paths: Collection[str]) -> None:
        """Watch the folders of these files, as far as the system allows."""
        if sys.platform != "linux":
            return
        try:
            self._descriptor = _idle_descriptors.pop()
        except IndexError:
            self._descriptor = _c_library().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for folder in sorted({os.path.dirname(path) for path in paths}):
            watch = _c_library().inotify_add_watch(self._descriptor, os.fsencode(folder), _READ | _CHANGED)
            if watch >= 0 and watch not in self._folders:
                self._folders[watch] = folder
                self._inodes[folder] = _inode(folder)

    def update(self) -> None:
        """Take in the events since the last call."""
        while self._descriptor >= 0 and (events := _read_events(self._descriptor)):
            position = 0
            while position < len(events):
                watch, kind, _, length = _EVENT.unpack_from(events, position)
                position += _EVENT.size + length
                self._add(watch, kind, os.fsdecode(events[position - length : position].rstrip(b"\0")))

    def _add(self, watch: int, kind: int, name: str) -> None:
        if kind & _OVERFLOW:
            self._inodes.clear()
            self.close()
            return
        if watch not in self._folders:  # It was on its way as an earlier cell's watch was removed.
            return
        path = f"{self._folders[watch]}/{name}"
        if kind & _CHANGED:
            self._changed.add(path)
        elif kind & _READ:
            self.read.add(path)
            if path in self._changed:
                self._read_after_change.add(path)

    def was_read(self, path: str, *, only_since_change: bool) -> bool | None:
        """Return whether any process has read a file, or None if the watch cannot tell."""
        folder = os.path.dirname(path)
        if os.path.islink(path) or not os.path.isfile(path) or self._inodes.get(folder) != _inode(folder):
            return None
        if not only_since_change:
            return path in self.read
        if path in self._changed:
            return path in self._read_after_change
        return None  # it was changed from another machine

    def close(self) -> None:
        """Stop watching, and leave no event behind for the descriptor's next user."""
        descriptor = self._descriptor
        if descriptor < 0:
            return
        self._descriptor = -1
        for watch in self._folders:
            _c_library().inotify_rm_watch(descriptor, watch)
        while _read_events(descriptor):
            pass
        _idle_descriptors.append(descriptor)


@cache
def _c_library() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def _read_events(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except BlockingIOError:
        return b""


def _inode(folder: str) -> int:
    try:
        return os.stat(folder).st_ino
    except OSError:
        return -1
