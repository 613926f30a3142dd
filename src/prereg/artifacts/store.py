"""The store of a study's files and output folders, each named by the SHA-256 of what it holds.

Guarantees: whatever the store finds has been checked against its name, and lies inside the study.

`artifacts/shared/` goes into git. `artifacts/local/` ignores itself and stays on this machine.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from prereg.artifacts import listings
from prereg.artifacts.boundary import StudyBoundary
from prereg.artifacts.checked_copies import copy_checked, hash_in
from prereg.artifacts.hashes import Hasher
from prereg.artifacts.listings import ChangedOutputError, Listing
from prereg.artifacts.output_folders import (
    copy_folder,
    files_in,
    link_or_copy,
    links_out_of,
    make_read_only_copy,
    resolve_links,
)
from prereg.errors import IntegrityError
from prereg.ledger.disk import read_plain, sync, write_whole
from prereg.ledger.git.artifacts import ARTIFACT_NAME, shared_path
from prereg.ledger.lfs import MOST_POINTER_BYTES, download_command, parse_pointer

MOST_SHARED_BYTES = 5_000_000
EMPTY_FOLDER = hashlib.sha256().hexdigest()
"""This is the name of an output with no files."""
LOG = "log.txt"
"""This is the log in an attempt's folder."""
HEARTBEAT_S = 1
"""A running command's log is touched this often, so that its time says when the command was killed."""

PathT = TypeVar("PathT", Path, str)


class Output(NamedTuple):
    """An output is a folder in which every recorded file is as it was."""

    folder: Path
    recorded: Listing
    added: list[str]
    """These have been put there since, such as a reader's cache. They are no part of the output."""


class Store:
    """A store keeps the artifacts of the study at `root`. Damage to one raises IntegrityError."""

    def __init__(self, root: Path, copy_of: Callable[[str], Path | None] = lambda _: None) -> None:
        """`copy_of` says where else to look for a file that the study lacks."""
        self.root = root
        self._copy_of = copy_of
        self._hasher = Hasher(root)
        self._clean_copies: dict[str, list[Path]] = {}
        """These are the copies that `as_recorded` has made of each output, oldest first."""

    # Where things lie

    @property
    def boundary(self) -> StudyBoundary:
        return self._hasher.boundary

    def within(self, path: PathT) -> PathT:
        """Return a path if it stays inside the study, and otherwise raise IntegrityError."""
        if not self.boundary.holds(path):
            raise IntegrityError(self.boundary.complaint(path))
        return path

    @cached_property
    def local(self) -> Path:
        """Return `artifacts/local`, ready to be written to: git ignores it, and no link leads out of it."""
        folder = self.within(self.root / "artifacts" / "local")
        if folder.is_dir():
            for name in os.listdir(folder):
                self.within(folder / name)
        if not (folder / ".gitignore").exists():
            write_whole(folder / ".gitignore", b"*\n", synced=False)
        return folder

    def shared_path(self, name: str) -> str:
        """Return where a file lies if it is shared, relative to the study."""
        return shared_path(_valid_name(name))

    def place_of(self, kind: str, name: str) -> Path:
        """Return where an artifact lies if it is on this machine. `kind` is `outputs` or `files`."""
        return self.within(self.root / "artifacts" / "local" / kind / _valid_name(name))

    def output(self, name: str) -> Path:
        """Return where an output lies if it is on this machine. `find_output` also checks it."""
        return self.root / f"artifacts/local/outputs/{_valid_name(name)}"

    def attempt(self, record: str) -> Path:
        """Return the folder for an attempt's log and, unless it succeeded, whatever it wrote."""
        return self.root / "artifacts" / "local" / "attempts" / _valid_name(record)[:12]

    # Files

    def hash_file(self, path: Path | str) -> str:
        """Return the SHA-256 of any file. A large one is read again only if it has been written to."""
        return self._hasher.hash_file(path)

    def hash_ahead(self, paths: Iterable[str]) -> None:
        """Say that `hash_file` will be asked for these files of the study, so that it can do many at once."""
        self._hasher.hash_ahead(paths)

    def find(self, name: str) -> str | None:
        """Return the path of a stored file, checked against its name. None if it is not on this machine."""
        for relative in (self.shared_path(name), f"artifacts/local/files/{name}"):
            path = f"{self.root}/{relative}"
            if not os.path.isfile(path):
                continue
            if self.hash_file(self.within(path)) != hash_in(name):
                raise IntegrityError(self._explain_mismatch(relative, name))
            return path
        copy = self._copy_of(name)
        if copy and copy.is_file() and hashlib.sha256(read_plain(copy)).hexdigest() == hash_in(name):
            return str(copy)
        return None

    def _explain_mismatch(self, relative: str, name: str) -> str:
        with (self.root / relative).open("rb") as file:
            pointer = parse_pointer(file.read(MOST_POINTER_BYTES))
        if pointer is None or pointer.digest != hash_in(name):
            return f"{relative} was changed after it was recorded."
        return (
            f"{relative} is a Git LFS pointer, and its bytes have not been downloaded. "
            f"To restore it: {download_command(f'HEAD:./{relative}')} > {relative}"
        )

    def is_shared(self, name: str) -> bool:
        """Return whether a file is among the shared ones, with the bytes that its name says."""
        path = self.root / self.shared_path(name)
        return path.is_file() and self.boundary.holds(path) and self.hash_file(path) == hash_in(name)

    def keep(self, source: Path) -> str:
        """Store a copy of a file on this machine, and return its name."""
        name = self.hash_file(source)
        self._copy_unless_there(source, self.local / "files" / name)
        return name

    def take(self, draft: Path, suffix: str) -> str:
        """Move a file that only this process knows from `local` into the store, and return its name."""
        name = self.hash_file(draft) + suffix
        target = self.local / "files" / name
        if not self._is_whole(target):
            target.parent.mkdir(exist_ok=True)
            sync(draft)
            draft.replace(target)
        return name

    def share(self, name: str) -> str | None:
        """Put a stored file where git will take it, and return that path. None if it is large or absent."""
        source = self.find(name)
        if source is None or os.path.getsize(source) > MOST_SHARED_BYTES:
            return None
        self._copy_unless_there(Path(source), self.within(self.root / self.shared_path(name)))
        return self.shared_path(name)

    def _copy_unless_there(self, source: Path, target: Path) -> None:
        if not self._is_whole(target):
            copy_checked(source.resolve(), target)

    def _is_whole(self, stored: Path) -> bool:
        return stored.exists() and self.hash_file(stored) == hash_in(stored.name)

    def bring(self, folder: Path, kind: str, name: str) -> None:
        """Copy an output or a file into the store, from a folder that is laid out as `artifacts/local` is."""
        copy_checked(folder / kind / name, self.local / kind / _valid_name(name))

    # Output folders

    def hash_folder(self, folder: Path) -> str:
        """Return the name that a folder would have as an output."""
        return listings.name_of(self._hasher.list_folder(folder))

    def freeze(self, folder: Path) -> str:
        """Make a read-only copy of a finished folder for `publish`, and return its name.

        The folder itself will not do: a process that outlives its cell may go on writing to it.
        """
        resolve_links(folder)
        frozen = _frozen_copy_of(folder)
        shutil.rmtree(frozen, ignore_errors=True)
        make_read_only_copy(folder, frozen)
        listing = self._hasher.list_folder(frozen)
        name = listings.name_of(listing)
        listings.save_listing(self.local / "outputs" / name, listing)
        return name

    def publish(self, folder: Path, name: str) -> Path:
        """Move a folder's frozen copy into the store in one step, and return where to read it."""
        target = self.output(name)
        existing = self.find_output(name)
        if existing:
            shutil.rmtree(_frozen_copy_of(folder))
        else:
            target.parent.mkdir(exist_ok=True)
            _frozen_copy_of(folder).rename(target)
            sync(target.parent)
        shutil.rmtree(folder, ignore_errors=True)
        return self.as_recorded(existing) if existing else target

    def find_output(self, name: str) -> Output | None:
        """Return a published folder, checked against its name. None if it is not on this machine."""
        folder = self.output(name)
        if not folder.is_dir():
            return None
        present = files_in(self.within(folder))
        try:
            recorded = self._hasher.recorded_listing(folder, present)
        except ChangedOutputError as error:
            raise IntegrityError(
                f"{folder.relative_to(self.root)} was changed after it was recorded: {error.detail}. "
                "Outputs are read-only: undo the change, or move the folder away and make it again "
                "with `prereg run --rerun`."
            ) from None
        return Output(folder, recorded, _added_files(folder, present, recorded))

    def as_recorded(self, output: Output) -> Path:
        """Return a folder with the output's recorded files and no others, for work that reads it.

        Added files are left where they are, since a cell that is still running may be using them.
        """
        if not output.added:
            return output.folder
        name = output.folder.name
        copies = self._clean_copies.setdefault(name, [])
        if copies and self._holds_only(copies[-1], output.recorded):
            return copies[-1]
        copy = self.local / "copies" / f"{os.urandom(4).hex()}-{name}"
        copies.append(copy)
        copy_folder(output.folder, copy, link_or_copy, only=output.recorded)
        return copy

    def _holds_only(self, folder: Path, listing: Listing) -> bool:
        present = files_in(folder)
        if _added_files(folder, present, listing):
            return False
        return self._hasher.list_files(folder, present) == listing

    def remove_copies(self) -> None:
        """Remove the folders that `as_recorded` has made."""
        for copies in self._clean_copies.values():
            for copy in copies:
                shutil.rmtree(copy, ignore_errors=True)
        self._clean_copies = {}


def _added_files(folder: Path, present: list[str], recorded: Listing) -> list[str]:
    """Return all that is in an output's folder and that its hash does not cover."""
    unrecorded = set(present).difference(recorded)
    return sorted([*unrecorded, *links_out_of(folder)])


def _frozen_copy_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.frozen")


def _valid_name(name: str) -> str:
    """Return a name if it is a hash. Names come from records, and a stranger's must not lead elsewhere."""
    if not ARTIFACT_NAME.fullmatch(name):
        raise IntegrityError(f"A record names the artifact {name!r}, which is not a hash.")
    return name
