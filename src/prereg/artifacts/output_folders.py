"""The files and links in the folders that hold a cell's output, and copies of those folders."""

import fcntl
import os
import shutil
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from prereg.ledger.disk import sync

FileCopier = Callable[[Path, Path], object]

_ALWAYS_COPIED_BYTES = 100_000_000
_WRITE_PERMISSIONS = 0o222


def files_in(folder: Path) -> list[str]:
    """Return the relative path of all that is in a folder, but for folders and links to them."""
    prefix_length = len(str(folder)) + 1
    paths = []
    for parent, _, names in os.walk(folder):
        for name in names:
            paths.append(f"{parent}/{name}"[prefix_length:])
    return paths


def links_out_of(folder: Path) -> list[str]:
    """Return the links in a folder that lead to a folder outside it. No hash covers what they lead to."""
    home = folder.resolve()
    links = []
    for parent, folders, _ in os.walk(folder):
        for name in folders:
            path = Path(parent, name)
            if path.is_symlink() and not path.resolve().is_relative_to(home):
                links.append(str(path.relative_to(folder)))
    return links


def resolve_links(folder: Path) -> None:
    """Make a folder stand alone: it is about to move, and what it links to may change or be cleared away.

    A link within the folder becomes relative, and one that leads out of it becomes a copy.
    """
    home = folder.resolve()
    links = [path for path in home.rglob("*") if path.is_symlink()]
    working_links = [link for link in links if link.exists()]
    for link in working_links:
        target = link.resolve()
        link.unlink()
        if target.is_relative_to(home):
            link.symlink_to(os.path.relpath(target, link.parent))
        elif home.is_relative_to(target):
            link.symlink_to(target)  # A copy of a folder that holds this one would never end.
        elif target.is_dir():
            shutil.copytree(target, link, ignore_dangling_symlinks=True)
        elif target.is_file():
            shutil.copyfile(target, link)


def copy_folder(source: Path, target: Path, copy: FileCopier, only: Collection[str] | None = None) -> None:
    """Make `target` like `source`, with `copy` for each plain file. Symbolic links stay links.

    Given `only`, other files are left out, and so are links to folders outside `source`.
    """
    outward_links = [] if only is None else links_out_of(source)
    for parent, folders, files in os.walk(source):
        here = Path(parent).relative_to(source)
        (target / here).mkdir(parents=True)
        for name in folders:  # These include links to folders, which the walk does not enter.
            if str(here / name) not in outward_links:
                _copy_entry(source / here / name, target / here / name, copy)
        for name in files:
            if only is None or str(here / name) in only:
                _copy_entry(source / here / name, target / here / name, copy)


def _copy_entry(source: Path, target: Path, copy: FileCopier) -> None:
    """Copy one entry of a folder, unless it is itself a folder."""
    with suppress(FileNotFoundError):  # A process that is still running may remove its own files.
        if source.is_symlink():
            target.symlink_to(os.readlink(source))
        elif source.is_file():
            copy(source, target)
        elif source.exists() and not source.is_dir():
            os.mkfifo(target)  # A listing does not tell a pipe from a socket, so a pipe stands for both.


def make_read_only_copy(source: Path, target: Path) -> None:
    """Copy a folder to disk, as files that nothing can write to once `source` is removed."""
    copy_folder(source, target, _copy_detached)
    for relative in files_in(target):
        path = target / relative
        if path.is_file() and not path.is_symlink():
            sync(path)
            path.chmod(path.stat().st_mode & ~_WRITE_PERMISSIONS)


def link_or_copy(source: Path, target: Path) -> None:
    """Make a hard link to a file, or a copy where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _copy_detached(source: Path, target: Path) -> None:
    """Give `target` the bytes of `source`, in a file that no other name or process can reach.

    Another name for a file, or a process that has it open, would go on changing it after a move. So it is
    copied, unless it is large and has neither: checkpoints should not need twice their space.
    """
    status = source.stat()
    if status.st_size > _ALWAYS_COPIED_BYTES and status.st_nlink == 1 and _has_no_writer(source):
        link_or_copy(source, target)
    else:
        shutil.copy2(source, target)


def _has_no_writer(path: Path) -> bool:
    """Return whether it is certain that no process has a file open for writing.

    Linux grants a read lease only on such a file. Other systems cannot tell.
    """
    if sys.platform != "linux":
        return False
    with path.open("rb") as file:
        try:
            # A writer that comes meanwhile sends us a signal, and the default one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            return False
    return True
