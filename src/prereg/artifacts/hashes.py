"""The hashes of files and folders, and the check of an output folder against its name."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from prereg.artifacts import listings
from prereg.artifacts.boundary import StudyBoundary
from prereg.artifacts.listings import Listing
from prereg.artifacts.output_folders import files_in
from prereg.artifacts.stamps import Stamp, is_settled, stamp

_ALWAYS_READ_BYTES = 5_000_000

_large_file_hashes: dict[Stamp, str] = {}
"""A stamp names one file in one state, so all the hashers of a process share these."""


class Hasher:
    """A hasher gives the SHA-256 of files, and follows no link out of the boundary of `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def boundary(self) -> StudyBoundary:
        return StudyBoundary(self._root)

    def hash_file(self, path: Path | str) -> str:
        """Return a file's hash. A large file is read once, and again whenever it has been written to."""
        with open(path, "rb", buffering=0) as file:
            file_stamp = stamp(file.fileno())
            if file_stamp.size <= _ALWAYS_READ_BYTES:
                return hashlib.sha256(file.readall()).hexdigest()
            if file_stamp in _large_file_hashes:
                return _large_file_hashes[file_stamp]
            is_old_enough = is_settled(file_stamp.changed_ns)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if is_old_enough:
            _large_file_hashes[file_stamp] = digest
        return digest

    def hash_ahead(self, paths: Iterable[str]) -> None:
        """Read the large ones among these files of the study on all cores, for `hash_file` to remember.

        A model's weights can take a minute on one. Any error is left for `hash_file` to meet again.
        """
        unread = []
        for path in paths:
            file = self._root / path
            with suppress(OSError):
                file_stamp = stamp(file)
                is_remembered = file_stamp.size > _ALWAYS_READ_BYTES and is_settled(file_stamp.changed_ns)
                if is_remembered and file_stamp not in _large_file_hashes and self.boundary.holds(file):
                    unread.append(file)
        if len(unread) > 1:
            from concurrent.futures import ThreadPoolExecutor

            with suppress(OSError), ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(self.hash_file, unread))

    def list_folder(self, folder: Path) -> Listing:
        """Return the listing of all that a folder holds now."""
        return self.list_files(folder, files_in(folder))

    def list_files(self, folder: Path, names: Iterable[str]) -> Listing:
        """Return the listing of some of a folder's files."""
        listing = {}
        for name in names:
            path = f"{folder}/{name}"
            listing[name] = self.hash_file(path) if self._may_read(path) else listings.NOT_A_FILE
        return listing

    def recorded_listing(self, output: Path, present: list[str]) -> Listing:
        """Check a folder that is named for its hash, and return the listing of its recorded files.

        `present` names the files that it has now. Raises ChangedOutputError if a recorded one has changed.
        """
        recorded = listings.saved_listing(output)
        if recorded is None:
            return listings.recover_listing(output, self.list_files(output, present))
        still_there = [path for path in present if path in recorded]
        listings.refuse_changes(output, recorded, self.list_files(output, still_there))
        return recorded

    def _may_read(self, path: str) -> bool:
        if os.path.islink(path) and not self.boundary.holds(path):
            return False
        return os.path.isfile(path)
