"""Hashing the ignored, outside and unpinned files that a cell reads, so that cells can be compared."""

import hashlib
import marshal
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from prereg.artifacts.store import Store
from prereg.ledger.disk import read_if_there, write_whole
from prereg.registry.pins.files import pin_of
from prereg.runner.observing.startup.prereg_tracer import stamp_of
from prereg.runner.observing.trace import FileStamp

_MOST_QUICK_BYTES = 5_000_000


class OtherFiles:
    """Each hash is taken as soon as the read is logged, so that a later edit is not laid to this cell."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.hashes: dict[str, str] = {}
        """By absolute path. A folder that was read as a whole ends with a slash."""

    def add_file(self, path: str, stamp_when_read: FileStamp | None) -> None:
        if path in self.hashes:
            return
        digest = None
        with suppress(OSError):
            digest = self._hash_file(path, stamp_when_read)
        if digest is None or stamp_of(path) != stamp_when_read:
            # What was read is gone. The stamp tells it from every other version.
            digest = hashlib.sha256(repr(stamp_when_read).encode()).hexdigest()
        self.hashes[path] = digest

    def _hash_file(self, path: str, stamp: FileStamp | None) -> str:
        if stamp is None or stamp[1] <= _MOST_QUICK_BYTES:
            return pin_of(self._store, path)
        note = self._note_for(path, stamp)
        if not read_if_there(note):
            write_whole(note, self._store.hash_file(path).encode(), synced=False)
        return note.read_text()

    def add_folder(self, folder: str) -> None:
        """Hash the names and contents of a folder's files. Their contents are read only if a stamp is new."""
        if f"{folder}/" in self.hashes:
            return
        stamps = []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file():
                    status = entry.stat()
                    stamps.append((entry.name, status.st_size, status.st_ctime_ns))
        note = self._note_for(folder, stamps)
        if not read_if_there(note):
            write_whole(
                note, _hash_files(folder, sorted(name for name, _, _ in stamps)).encode(), synced=False
            )
        self.hashes[f"{folder}/"] = note.read_text()

    def _note_for(self, path: str, stamps: Any) -> Path:
        """Return the file that remembers the hash of something large, for as long as its stamps stay."""
        return self._store.local / "hashes" / hashlib.sha256(marshal.dumps((path, stamps), 2)).hexdigest()


def _hash_files(folder: str, names: list[str]) -> str:
    digest = hashlib.sha256()
    for name in names:
        with suppress(OSError), open(f"{folder}/{name}", "rb", buffering=0) as file:
            digest.update(os.fsencode(name) + b"\0%d\0" % os.fstat(file.fileno()).st_size)
            while block := file.read(1 << 16):
                digest.update(block)
    return digest.hexdigest()
