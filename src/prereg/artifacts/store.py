"""Files and output folders, named by the SHA-256 of what they hold.

`artifacts/shared/` goes into git. `artifacts/local/` ignores itself and stays on this machine.
"""

import hashlib
import os
import re
import shutil
import time
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from prereg.artifacts.bounds import Bounds
from prereg.errors import IntegrityError
from prereg.ledger.disk import sync, write_whole
from prereg.ledger.lfs import MOST_POINTER_BYTES, download_command, parse_pointer

MOST_SHARED_BYTES = 5_000_000
EMPTY_FOLDER = hashlib.sha256().hexdigest()
PathT = TypeVar("PathT", Path, str)
_NAME = re.compile(r"[0-9a-f]{64}(\.parquet)?")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._hashes: dict[Stamp, str] = {}

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.root)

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
        """The hash of a listing: `HASH  PATH` and a NUL for each file, sorted by the path's bytes."""
        listing = hashlib.sha256()
        for name in sorted(files_in(folder), key=os.fsencode):
            path = f"{folder}/{name}"
            is_file = (not os.path.islink(path) or self.bounds.holds(path)) and os.path.isfile(path)
            listing.update(os.fsencode(f"{self.hash_file(path) if is_file else '-'}  {name}\0"))
        return listing.hexdigest()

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
        """The copy appears whole and with the hash that its name says, or not at all."""
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            if is_folder := source.is_dir():
                shutil.copytree(source, draft, symlinks=True)
            else:
                shutil.copyfile(source, draft)
            hasher = Store(draft) if is_folder else self  # a folder's links may lead only within it
            if (hasher.hash_folder if is_folder else hasher.hash_file)(draft) != target.name[:64]:
                raise IntegrityError(f"{source} is not what was recorded: it was damaged, or has changed.")
            for file in [draft / name for name in files_in(draft)] if is_folder else [draft]:
                if not file.is_symlink():
                    sync(file)
            draft.replace(target)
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

    def find_output(self, name: str) -> Path | None:
        """A published folder, checked against its name. None if it is not on this machine."""
        folder = self.output(name)
        if not folder.is_dir():
            return None
        if self.hash_folder(self.within(folder)) != name:
            raise IntegrityError(
                f"{folder.relative_to(self.root)} was changed after it was recorded. Outputs are read-only: "
                "undo the change, or move the folder away and make it again with `prereg run --rerun`."
            )
        return folder

    def freeze(self, folder: Path) -> str:
        """Make a finished folder ready for the store, and return its name."""
        _settle_links(folder)
        for relative in files_in(folder):
            path = folder / relative
            if path.is_file() and not path.is_symlink():
                sync(path)
                if path.stat().st_nlink == 1:  # a hard link shares its mode with the user's own file
                    path.chmod(path.stat().st_mode & ~0o222)
        return self.hash_folder(folder)

    def publish(self, folder: Path, name: str) -> None:
        """Move a frozen folder into the store in one step."""
        if self.find_output(name):
            shutil.rmtree(folder)
        else:
            self.output(name).parent.mkdir(exist_ok=True)
            folder.rename(self.output(name))
            sync(self.output(name).parent)

    def attempt(self, record: str) -> Path:
        """Holds an attempt's log and, unless it succeeded, whatever it wrote."""
        return self.root / "artifacts" / "local" / "attempts" / _checked(record)[:12]


class Stamp(NamedTuple):
    """Changes whenever a file is written. Unlike its other times, `changed_ns` cannot be set back."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp(file: Path | int) -> Stamp:
    status = os.stat(file)
    return Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def files_in(folder: Path) -> list[str]:
    start = len(str(folder)) + 1
    return [f"{parent}/{name}"[start:] for parent, _, names in os.walk(folder) for name in names]


def _settle_links(folder: Path) -> None:
    """Make output stand alone: it is about to move, and what it links to may change or be cleared away."""
    home = folder.resolve()
    for link in [path for path in home.rglob("*") if path.is_symlink() and path.exists()]:
        target = link.resolve()
        link.unlink()
        if target.is_relative_to(home) or home.is_relative_to(target):
            link.symlink_to(os.path.relpath(target, link.parent) if target.is_relative_to(home) else target)
        elif target.is_dir():
            shutil.copytree(target, link, ignore_dangling_symlinks=True)
        elif target.is_file():
            shutil.copyfile(target, link)


def _checked(name: str) -> str:
    """Names come from records, and a stranger's record must not point outside the store."""
    if not _NAME.fullmatch(name):
        raise IntegrityError(f"A record names the artifact {name!r}, which is not a hash.")
    return name
