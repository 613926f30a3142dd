"""Copies of a study's records and shared artifacts, kept where no edit of git's history reaches.

They are plain files under `.git/prereg-known/`, laid out as in the study. All of a repository's working
trees share them. They are in no ref, so not even `git push --mirror` publishes one, and a clone has none.

A copy only grows, and nothing here removes one. Copies are not synced, because the study has the original.
So a reader must check a copy before believing it.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from prereg.ledger.disk import append_to, paths_under, read_plain, write_whole
from prereg.ledger.git.artifacts import SHARED_FOLDER
from prereg.ledger.git.copies import FileCopy
from prereg.ledger.git.repository import Repository
from prereg.ledger.record import whole_lines

_FOLDER = "prereg-known"
_STUDY_ID = re.compile(r"[0-9a-f]{8}")
FIRST_ENTRIES = "ledger/entries/*0000/*.json"


class KnownFiles:
    """What prereg has known of one study in this repository. Write to it only under the ledger's lock."""

    def __init__(self, repository: Repository) -> None:
        self._root = repository.root
        self._own_folder = repository.common / _FOLDER / repository.study_id
        self._pointer = self._own_folder.with_suffix(".moved")
        """For a study that was moved or copied here, this file names the folder that it had before."""
        self.folder = self._find_folder()

    def _find_folder(self) -> Path:
        """Return the folder for this place in the repository, or else one that has this study's entries."""
        if self._own_folder.exists():
            return self._own_folder
        earlier_id = read_plain(self._pointer).decode(errors="replace")
        if _STUDY_ID.fullmatch(earlier_id):
            return self._own_folder.with_name(earlier_id)
        entries = [file.relative_to(self._root) for file in self._root.glob(FIRST_ENTRIES)]
        for folder in sorted(self._own_folder.parent.glob("*")):
            if any((folder / entry).exists() for entry in entries):
                return folder
        return self._own_folder

    def folders_of_other_studies(self) -> list[Path]:
        """Return the folders that hold the copies of the repository's other studies."""
        return [folder for folder in sorted(self.folder.parent.glob("*/")) if folder != self.folder]

    def stamp(self) -> str:
        """Return a word that changes whenever any process, in any working tree, adds a record here."""
        return read_plain(self.folder / "stamp").decode(errors="replace")

    def renew_stamp(self) -> str:
        """Tell other processes that what they have read is out of date, and return the new stamp."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.folder != self._own_folder and not self._pointer.exists():
            write_whole(self._pointer, self.folder.name.encode())
        stamp = os.urandom(16).hex()
        # It is written over, since ext4 sends a file to the disk at once if it was emptied first.
        with open(os.open(self.folder / "stamp", os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
            file.write(stamp)
            file.truncate()
        return stamp

    def read(self, path: str) -> bytes:
        """Return the copy of a file. It is empty if there is none."""
        return read_plain(f"{self.folder}/{path}")

    def copy_of(self, path: str) -> FileCopy:
        """Return the copy of a file, with the command that prints it."""
        return FileCopy(self.read(path), f"cat {shlex.quote(str(self.folder / path))}")

    def record_files(self, on_disk: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return the copy of each record file. `on_disk` are the study's, which saves reading most."""
        copies = {}
        for path in paths_under(self.folder, "ledger"):
            original = on_disk.get(path, b"")
            # An entry's file is named for its hash and never grows, so its size shows that it is whole.
            size = os.lstat(f"{self.folder}/{path}").st_size
            is_same_entry = path.endswith(".json") and size == len(original)
            copies[path] = original if is_same_entry else self.read(path)
        return copies

    def keep(self, path: str, content: bytes) -> None:
        """Make the copy of a file begin with `content`, which must have been checked."""
        file = self.folder / path
        copy = self.read(path)
        if copy.startswith(content):
            return
        if content.startswith(copy):
            file.parent.mkdir(parents=True, exist_ok=True)
            append_to(file, content[len(copy) :], synced=False)
        else:
            write_whole(file, content, synced=False)

    def extend(self, path: str, written: bytes, *, offset: int) -> None:
        """Copy the bytes that have just been written at `offset` in a record file.

        A copy that has fallen behind, as on a full disk, stays a true beginning of its file.
        """
        file = self.folder / path
        if offset == 0:
            self.keep(path, written)
        elif file.stat().st_size == offset:
            append_to(file, written, synced=False)

    def catch_up(self, path: str) -> None:
        """Copy what a record file has gained. One that was edited meanwhile leaves its copy as it is."""
        content = read_plain(self._root / path)
        if content.startswith(self.read(path)):
            self.keep(path, whole_lines(content))

    def keep_artifacts(self, paths: Iterable[str]) -> None:
        """Copy those of these files of the study that are shared artifacts, and match their names."""
        for path in paths:
            if path.startswith(f"{SHARED_FOLDER}/"):
                content = read_plain(self._root / path)
                if os.path.basename(path).startswith(sha256(content).hexdigest()):
                    self.keep(path, content)

    def unkept_artifacts(self) -> list[str]:
        """Return the study's shared artifacts that have no copy, as after a clone or a pull."""
        kept = set(paths_under(self.folder, SHARED_FOLDER))
        return [path for path in paths_under(self._root, SHARED_FOLDER) if path not in kept]
