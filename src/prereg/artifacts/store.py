"""Files and output folders, named by the SHA-256 of what they hold.

`artifacts/shared/` goes into git. `artifacts/local/` ignores itself and stays on this machine.
"""

import hashlib
import os
import re
import shutil
from functools import cached_property
from pathlib import Path

from prereg.errors import IntegrityError
from prereg.ledger.disk import sync, write_whole

MOST_SHARED_BYTES = 5_000_000
_NAME = re.compile(r"[0-9a-f]{64}(\.parquet)?")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._hashes: dict[tuple[int, ...], str] = {}

    @cached_property
    def local(self) -> Path:
        folder = self.root / "artifacts" / "local"
        if not (folder / ".gitignore").exists():
            write_whole(folder / ".gitignore", b"*\n", synced=False)
        return folder

    def hash_file(self, path: Path) -> str:
        """Read once per command, and again whenever the file system says that it was touched."""
        if (known := self._hashes.get(mark := stamp(path))) is None:
            with path.open("rb") as file:
                known = self._hashes[mark] = hashlib.file_digest(file, "sha256").hexdigest()
        return known

    def hash_folder(self, folder: Path) -> str:
        """The hash of a listing: `HASH  PATH` and a NUL for each file, sorted by the path's bytes."""
        listing = hashlib.sha256()
        for name in sorted(map(os.fsencode, files_in(folder))):
            path = folder / os.fsdecode(name)
            listing.update(b"%b  %b\0" % (self.hash_file(path).encode() if path.is_file() else b"-", name))
        return listing.hexdigest()

    def shared_path(self, name: str) -> str:
        return f"artifacts/shared/{name[:2]}/{_checked(name)}"

    def _local_file(self, name: str) -> Path:
        return self.root / "artifacts" / "local" / "files" / _checked(name)

    def find(self, name: str) -> Path | None:
        """A stored file, checked against its name. None if it is not on this machine."""
        for path in (self.root / self.shared_path(name), self._local_file(name)):
            if path.is_file():
                if self.hash_file(path) != name[:64]:
                    raise IntegrityError(f"{path.relative_to(self.root)} was changed after it was recorded.")
                return path
        return None

    def keep(self, source: Path, suffix: str = "") -> str:
        """Store a copy on this machine, and return its name."""
        name = self.hash_file(source) + suffix
        self.local  # noqa: B018 - must ignore itself before anything is put in it
        _copy(source, self._local_file(name))
        return name

    def share(self, name: str) -> str | None:
        """Put a stored file where git will take it, unless it is large or absent. Returns its path."""
        source = self.find(name)
        if source is None or source.stat().st_size > MOST_SHARED_BYTES:
            return None
        _copy(source, self.root / self.shared_path(name))
        return self.shared_path(name)

    def output(self, name: str) -> Path:
        return self.root / "artifacts" / "local" / "outputs" / _checked(name)

    def find_output(self, name: str) -> Path | None:
        """A published folder, checked against its name. None if it is not on this machine."""
        folder = self.output(name)
        if not folder.is_dir():
            return None
        if self.hash_folder(folder) != name:
            raise IntegrityError(
                f"{folder.relative_to(self.root)} was changed after it was recorded. Outputs are read-only: "
                "undo the change, or move the folder away and make it again with `prereg run --rerun`."
            )
        return folder

    def publish(self, folder: Path) -> str:
        """Move a finished folder into the store in one step, and return its name."""
        for relative in files_in(folder):
            path = folder / relative
            if path.is_file() and not path.is_symlink():
                sync(path)
                if path.stat().st_nlink == 1:  # a hard link shares its mode with the user's own file
                    path.chmod(path.stat().st_mode & ~0o222)
        name = self.hash_folder(folder)
        if self.find_output(name):
            shutil.rmtree(folder)
        else:
            self.output(name).parent.mkdir(exist_ok=True)
            folder.rename(self.output(name))
            sync(self.output(name).parent)
        return name

    def attempt(self, record: str) -> Path:
        """Holds an attempt's log and, unless it succeeded, whatever it wrote."""
        return self.root / "artifacts" / "local" / "attempts" / _checked(record)[:12]


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written. Unlike the other times, ctime cannot be set back."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def files_in(folder: Path) -> list[str]:
    return [
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, _, names in os.walk(folder)
        for name in names
    ]


def _checked(name: str) -> str:
    """Names come from records, and a stranger's record must not point outside the store."""
    if not _NAME.fullmatch(name):
        raise IntegrityError(f"A record names the artifact {name!r}, which is not a hash.")
    return name


def _copy(source: Path, target: Path) -> None:
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    shutil.copyfile(source, draft)
    sync(draft)
    draft.replace(target)
