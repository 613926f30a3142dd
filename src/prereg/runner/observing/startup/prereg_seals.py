"""Telling whether a file that is about to be read is held out, or is a copy of one that is.

A file is hashed only if it has the size of a held-out one, so most reads cost one `stat`.
"""

from __future__ import annotations

import os
from _io import FileIO
from os import stat
from stat import S_ISREG

_MOST_QUICK_BYTES = 5_000_000
_SOFTWARE_SUFFIXES = (".py", ".pyc", ".so")


class Seals:
    """The files that one process must not read."""

    def __init__(self, paths: dict[str, str], contents: dict[int, dict[str, str]], notes: str) -> None:
        """`paths` has each file's name by its real path, and `contents` by its size and then its hash.

        `notes` is a folder in which the hashes of large files are kept from one process to the next.
        """
        self._paths = paths
        self._contents = contents
        self._notes = notes
        self._file_names = {os.path.basename(path) for path in (*paths, *paths.values())}
        self._digests: dict[str, str] = {}
        self._folders: dict[str, bool] = {}
        self.being_hashed: set[str] = set()
        """Python reports the opening of these too, which is no read by the program."""

    def original_of(self, spelled: str) -> str | None:
        """Return the name of the held-out file that a path leads to or is a copy of, or None."""
        if not self._paths or spelled.endswith(_SOFTWARE_SUFFIXES):
            return None
        try:
            status = stat(spelled)
            if not S_ISREG(status.st_mode):
                return None
            if os.path.basename(spelled) in self._file_names and os.path.realpath(spelled) in self._paths:
                return self._paths[os.path.realpath(spelled)]
            if status.st_size not in self._contents:
                return None
            return self._contents[status.st_size].get(self._digest(spelled, status))
        except OSError:  # The program's own read will fail too.
            return None

    def are_in(self, folder: str) -> bool:
        """Return whether a folder holds any such file, and so must go on being traced file by file."""
        if self._paths and folder not in self._folders:
            self._folders[folder] = any(self.original_of(f"{folder}/{name}") for name in _names_in(folder))
        return self._folders.get(folder, False)

    def _digest(self, spelled: str, status: os.stat_result) -> str:
        stamp = f"{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        if stamp not in self._digests:
            is_large = status.st_size > _MOST_QUICK_BYTES
            self._digests[stamp] = self._noted_hash(spelled, stamp) if is_large else self._hash(spelled)
        return self._digests[stamp]

    def _noted_hash(self, spelled: str, stamp: str) -> str:
        """Shards of one data set often have one size, and every worker of every cell reads them all."""
        note = os.path.join(self._notes, stamp)
        try:
            return os.readlink(note)
        except OSError:
            digest = self._hash(spelled)
        try:
            os.makedirs(self._notes, exist_ok=True)
            os.symlink(digest, note)  # A link is written whole or not at all.
        except OSError:
            pass
        return digest

    def _hash(self, spelled: str) -> str:
        from hashlib import sha256

        digest = sha256()
        self.being_hashed.add(spelled)
        try:
            file = FileIO(spelled)
        finally:
            self.being_hashed.discard(spelled)
        with file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()


def _names_in(folder: str) -> list[str]:
    """List a folder by its descriptor, which the tracer does not take for a listing by the program."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        return []
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)
