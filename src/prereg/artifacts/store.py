"""Files and output folders, named by the SHA-256 of what they hold.

`artifacts/shared/` goes into git. `artifacts/local/` ignores itself and stays on this machine.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from prereg.artifacts import listings
from prereg.artifacts.boundary import StudyBoundary
from prereg.artifacts.output_folders import (
    copy_folder,
    detach,
    files_in,
    link_or_copy,
    links_out_of,
    settle_links,
)
from prereg.artifacts.stamps import Stamp, stamp
from prereg.errors import IntegrityError
from prereg.ledger.disk import sync, write_whole
from prereg.ledger.lfs import MOST_POINTER_BYTES, download_command, parse_pointer

MOST_SHARED_BYTES = 5_000_000
EMPTY_FOLDER = hashlib.sha256().hexdigest()
PathT = TypeVar("PathT", Path, str)
_NAME = re.compile(r"[0-9a-f]{64}(\.parquet)?")


class Output(NamedTuple):
    """An output folder in which every recorded file is as it was."""

    folder: Path
    recorded: listings.Listing
    added: list[str]
    """What has been put there since, such as a reader's cache. It is no part of the output."""


class _ChangedOutputError(IntegrityError):
    def __init__(self, folder: Path, detail: str) -> None:
        super().__init__(f"{folder} is not what was recorded: {detail}.")
        self.detail = detail


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._hashes: dict[Stamp, str] = {}
        self._copies: dict[str, list[Path]] = {}
        """The clean copies that have been made of each output, oldest first."""

    @cached_property
    def bounds(self) -> StudyBoundary:
        return StudyBoundary(self.root)

    def within(self, path: PathT) -> PathT:
        if not self.bounds.holds(path):
            raise IntegrityError(self.bounds.complaint(path))
        return path

    @cached_property
    def local(self) -> Path:
        folder = self.within(self.root / "artifacts" / "local")
        for name in os.listdir(folder) if folder.is_dir() else ():
            self.within(folder / name)
        if not (folder / ".gitignore").exists():
            write_whole(folder / ".gitignore", b"*\n", synced=False)
        return folder

    def hash_file(self, path: Path | str) -> str:
        """A large file is read once per command, and again whenever it has been written to."""
        with open(path, "rb", buffering=0) as file:
            mark = stamp(file.fileno())
            if mark.size <= MOST_SHARED_BYTES:
                return hashlib.sha256(file.readall()).hexdigest()
            if mark in self._hashes:
                return self._hashes[mark]
            # Some file systems keep whole seconds, so a fresh file could change again under the same stamp.
            has_settled = time.time_ns() - mark.changed_ns > 2e9
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if has_settled:
            self._hashes[mark] = digest
        return digest

    def hash_folder(self, folder: Path) -> str:
        return listings.name_of(self._list(folder, files_in(folder)))

    def _list(self, folder: Path, names: Iterable[str]) -> listings.Listing:
        listing = {}
        for name in names:
            path = f"{folder}/{name}"
            is_file = (not os.path.islink(path) or self.bounds.holds(path)) and os.path.isfile(path)
            listing[name] = self.hash_file(path) if is_file else "-"
        return listing

    def shared_path(self, name: str) -> str:
        return f"artifacts/shared/{name[:2]}/{_checked(name)}"

    def _local_path(self, name: str) -> str:
        return f"artifacts/local/files/{_checked(name)}"

    def find(self, name: str) -> str | None:
        """A stored file, checked against its name. None if it is not on this machine."""
        for relative in (self.shared_path(name), self._local_path(name)):
            if os.path.isfile(path := f"{self.root}/{relative}"):
                if self.hash_file(self.within(path)) != name[:64]:
                    raise IntegrityError(self._mismatch(relative, name))
                return path
        return None

    def _mismatch(self, relative: str, name: str) -> str:
        with (self.root / relative).open("rb") as file:
            pointer = parse_pointer(file.read(MOST_POINTER_BYTES))
        if pointer is None or pointer.digest != name[:64]:
            return f"{relative} was changed after it was recorded."
        return (
            f"{relative} is a Git LFS pointer, and its bytes have not been downloaded. "
            f"To restore it: {download_command(f'HEAD:./{relative}')} > {relative}"
        )

    def is_shared(self, name: str) -> bool:
        """Return whether a file is among the shared ones, with the bytes that its name says."""
        path = self.root / self.shared_path(name)
        return path.is_file() and self.bounds.holds(path) and self.hash_file(path) == name[:64]

    def keep(self, source: Path, suffix: str = "") -> str:
        """Store a copy on this machine, and return its name."""
        name = self.hash_file(source) + suffix
        self._copy(source, self.local / "files" / name)
        return name

    def share(self, name: str) -> str | None:
        """Put a stored file where git will take it, unless it is large or absent. Returns its path."""
        source = self.find(name)
        if source is None or os.path.getsize(source) > MOST_SHARED_BYTES:
            return None
        self._copy(source, self.within(self.root / self.shared_path(name)))
        return self.shared_path(name)

    def _copy(self, source: Path | str, target: Path) -> None:
        if target.exists() and self.hash_file(target) == target.name[:64]:
            return
        self.copy_checked(Path(source).resolve(), target)

    def copy_checked(self, source: Path, target: Path) -> None:
        """The copy appears whole and with the hash that its name says, or not at all.

        Of an output folder, only the recorded files are copied.
        """
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            if is_folder := source.is_dir():
                copy_folder(source, draft, shutil.copy2, only=Store(source)._check(source).recorded)
            else:
                shutil.copyfile(source, draft)
            # A folder's links may lead only within it.
            listing = Store(draft)._list(draft, files_in(draft)) if is_folder else {}
            if (listings.name_of(listing) if is_folder else self.hash_file(draft)) != target.name[:64]:
                raise IntegrityError(f"{source} is not what was recorded: it was damaged, or has changed.")
            for file in [draft / name for name in files_in(draft)] if is_folder else [draft]:
                if not file.is_symlink():
                    sync(file)
            draft.replace(target)
            if is_folder:
                listings.save_listing(target, listing)
        finally:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)

    def place_of(self, kind: str, name: str) -> Path:
        """Where an output or a file lies if it is on this machine."""
        return self.within(self.root / "artifacts" / "local" / kind / _checked(name))

    def bring(self, folder: Path, kind: str, name: str) -> None:
        """Copy an output or a file from a folder that is laid out as `artifacts/local` is."""
        self.copy_checked(folder / kind / name, self.local / kind / _checked(name))

    def output(self, name: str) -> Path:
        return self.root / f"artifacts/local/outputs/{_checked(name)}"

    def find_output(self, name: str) -> Output | None:
        """Return a published folder, checked against its name. None if it is not on this machine."""
        folder = self.output(name)
        if not folder.is_dir():
            return None
        try:
            return self._check(self.within(folder))
        except _ChangedOutputError as error:
            raise IntegrityError(
                f"{folder.relative_to(self.root)} was changed after it was recorded: {error.detail}. "
                "Outputs are read-only: undo the change, or move the folder away and make it again "
                "with `prereg run --rerun`."
            ) from None

    def _check(self, folder: Path) -> Output:
        """Check the recorded files of a folder that is named for its hash."""
        present = files_in(folder)
        if (recorded := listings.saved_listing(folder)) is not None:
            found = self._list(folder, (path for path in present if path in recorded))
            if differences := listings.differences(recorded, found):
                raise _ChangedOutputError(folder, f"it has {differences}")
        else:
            found = self._list(folder, present)
            if (recorded := listings.guessed_listing(folder, found)) is None:
                order = listings.likeliest_recorded_first(folder, found)
                detail = f"the likeliest file is {order[-1]}, unless one is gone" if order else "it is empty"
                raise _ChangedOutputError(folder, detail)
        return Output(folder, recorded, _added(folder, present, recorded))

    def as_recorded(self, output: Output) -> Path:
        """Return a folder with the output's recorded files and no others, for work that reads it.

        Added files are left where they are, since a cell that is still running may be using them.
        """
        if not output.added:
            return output.folder
        name = output.folder.name
        copies = self._copies.setdefault(name, [])
        if copies and self._holds_only(copies[-1], output.recorded):
            return copies[-1]
        copies.append(self.local / "copies" / f"{os.urandom(4).hex()}-{name}")
        copy_folder(output.folder, copies[-1], link_or_copy, only=output.recorded)
        return copies[-1]

    def _holds_only(self, folder: Path, listing: listings.Listing) -> bool:
        present = files_in(folder)
        return not _added(folder, present, listing) and self._list(folder, present) == listing

    def remove_copies(self) -> None:
        for copies in self._copies.values():
            for copy in copies:
                shutil.rmtree(copy, ignore_errors=True)
        self._copies = {}

    def freeze(self, folder: Path) -> str:
        """Make a read-only copy of a finished folder for `publish`, and return its name.

        The folder itself will not do: a process that outlives its cell may go on writing to it.
        """
        settle_links(folder)
        frozen = _frozen(folder)
        shutil.rmtree(frozen, ignore_errors=True)
        copy_folder(folder, frozen, detach)
        for relative in files_in(frozen):
            path = frozen / relative
            if path.is_file() and not path.is_symlink():
                sync(path)
                path.chmod(path.stat().st_mode & ~0o222)
        listing = self._list(frozen, files_in(frozen))
        name = listings.name_of(listing)
        listings.save_listing(self.local / "outputs" / name, listing)
        return name

    def publish(self, folder: Path, name: str) -> Path:
        """Move a folder's frozen copy into the store in one step, and return where to read it."""
        if output := self.find_output(name):
            shutil.rmtree(_frozen(folder))
        else:
            self.output(name).parent.mkdir(exist_ok=True)
            _frozen(folder).rename(self.output(name))
            sync(self.output(name).parent)
        shutil.rmtree(folder, ignore_errors=True)
        return self.as_recorded(output) if output else self.output(name)

    def attempt(self, record: str) -> Path:
        """Holds an attempt's log and, unless it succeeded, whatever it wrote."""
        return self.root / "artifacts" / "local" / "attempts" / _checked(record)[:12]


def _added(folder: Path, present: list[str], recorded: listings.Listing) -> list[str]:
    return sorted([*set(present).difference(recorded), *links_out_of(folder)])


def _frozen(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.frozen")


def _checked(name: str) -> str:
    """Names come from records, and a stranger's record must not point outside the store."""
    if not _NAME.fullmatch(name):
        raise IntegrityError(f"A record names the artifact {name!r}, which is not a hash.")
    return name
