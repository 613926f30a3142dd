"""The present pins of files that git does not hold, remembered from one command to the next.

Guarantee: a remembered pin is used only while its file has the same stamp, which no write leaves as it was.
"""

import os
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from stat import S_ISLNK, S_ISREG

import msgspec

from prereg.artifacts.stamps import is_settled
from prereg.artifacts.store import Store
from prereg.ledger.disk import read_if_there, write_whole
from prereg.ledger.git.repository import Repository
from prereg.registry.pins.files import pin_of

_Remembered = dict[str, tuple[tuple[int, ...], str]]
"""The stamp and the pin of each path."""


class PinCache:
    """A checkpoint or a data folder that nobody told git to ignore would otherwise be read on every run."""

    def __init__(self, store: Store, repository: Repository) -> None:
        self._store = store
        self._file = (
            repository.private / "prereg" / f"pins-{sha256(os.fsencode(store.root)).hexdigest()[:12]}"
        )
        self._has_grown = False

    @cached_property
    def _remembered(self) -> _Remembered:
        try:
            return msgspec.msgpack.decode(read_if_there(self._file), type=_Remembered)
        except msgspec.DecodeError:
            return {}

    def pin(self, path: str) -> str | None:
        """Return a file's pin, or None if there is no file to read. A link's pin is that of its text."""
        file = f"{self._store.root}/{path}"  # A Path for each of 20,000 files would take as long as the rest.
        try:
            status = os.lstat(file)
            if S_ISLNK(status.st_mode):
                return sha256(os.fsencode(os.readlink(file))).hexdigest()
            return self._pin_of_file(path, status) if S_ISREG(status.st_mode) else None
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None

    def _pin_of_file(self, path: str, status: os.stat_result) -> str | None:
        file_stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known_stamp, pin = self._remembered.get(path, ((), ""))
        if known_stamp == file_stamp:
            return pin
        if not self._store.boundary.holds(path):
            return None
        is_old_enough = is_settled(status.st_ctime_ns)
        pin = pin_of(self._store, path)
        self._remembered[path] = (file_stamp if is_old_enough else (), pin)
        self._has_grown = True
        return pin

    def has_seen(self, path: str) -> bool:
        """Return whether this working tree is known to have had a file."""
        return path in self._remembered

    def save(self) -> None:
        """Keep what has been learned, unless the repository is read-only."""
        if self._has_grown:
            with suppress(OSError):
                write_whole(self._file, msgspec.msgpack.encode(self._remembered), synced=False)
            self._has_grown = False
