"""Writes that survive a crash, and locks that end with their process."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CHUNK_BYTES = 65_536


def sync(path: Path) -> None:
    """Wait until a file, or the list of names in a folder, has reached the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, data: bytes, *, synced: bool = True) -> None:
    """Write a file so that readers see the old one or the new one, and never a part.

    Pass `synced=False` for a file that can be made again if a power cut takes it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        if synced:
            sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if synced:
        sync(path.parent)


def remove_drafts(path: Path) -> None:
    """Remove what `write_whole` left beside a file when its process was killed."""
    for draft in path.parent.glob(f".{path.name}.*.tmp"):
        draft.unlink()


def append_to(path: Path, data: bytes, *, synced: bool = True) -> None:
    """Add bytes to the end of a file. If that fails, as on a full disk, the file is left as it was."""
    with path.open("ab", buffering=0) as file:
        size_before = file.tell()
        remaining = memoryview(data)
        try:
            while remaining:
                written = file.write(remaining)
                remaining = remaining[written:]
            if synced:
                os.fsync(file.fileno())
        except OSError:
            file.truncate(size_before)
            raise


def read_if_there(path: Path) -> bytes:
    """Return a file's bytes. An absent file reads as empty."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def read_plain(path: Path | str) -> bytes:
    """Read a file that a stranger may have made. A link or a pipe reads as empty, like an absent file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno not in (errno.ELOOP, errno.ENOENT):
            raise
        return b""
    # Most records are small files, for which a file object would take a fifth longer.
    chunks = []
    try:
        while chunk := os.read(descriptor, _CHUNK_BYTES):
            chunks.append(chunk)
    except BlockingIOError:  # It is a pipe that some process holds open.
        pass
    finally:
        os.close(descriptor)
    return b"".join(chunks)


def paths_under(root: Path, folder: str) -> Iterator[str]:
    """Yield the path from `root` of each file in one of its folders, at any depth."""
    # Paths stay text here, because making a Path for each of many small files costs more than reading it.
    root_prefix = os.path.join(root, "")
    for parent, _, names in os.walk(root / folder):
        relative_parent = parent.removeprefix(root_prefix)
        for name in names:
            yield f"{relative_parent}/{name}"


def can_write(path: Path) -> bool:
    """Return whether this user may write to a file or folder, or make it if it is not there."""
    if os.path.exists(path):
        return os.access(path, os.W_OK)
    return path.parent != path and can_write(path.parent)


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[bool]:
    """Hold a file's lock for the context. Yields whether it was taken, which it always is after waiting."""
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with path.open("a+b") as file:  # NFS grants a shared lock only on a file that is open for reading.
        try:
            fcntl.flock(file, kind if wait else kind | fcntl.LOCK_NB)
        except BlockingIOError:
            taken = False
        else:
            taken = True
        yield taken


def is_locked(path: Path) -> bool:
    """Return whether some process holds a file's lock at this moment."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
