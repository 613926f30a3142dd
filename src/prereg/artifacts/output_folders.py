"""Walking and copying the folders that hold a cell's output."""

import fcntl
import os
import shutil
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

_ALWAYS_COPIED_BYTES = 100_000_000


def files_in(folder: Path) -> list[str]:
    """Return the relative path of all that is in a folder, but for folders and links to them."""
    start = len(str(folder)) + 1
    return [f"{parent}/{name}"[start:] for parent, _, names in os.walk(folder) for name in names]


def links_out_of(folder: Path) -> list[str]:
    """Return the links in a folder that lead to a folder outside it. No hash covers what they lead to."""
    home, links = folder.resolve(), []
    for parent, folders, _ in os.walk(folder):
        for name in folders:
            path = Path(parent, name)
            if path.is_symlink() and not path.resolve().is_relative_to(home):
                links.append(str(path.relative_to(folder)))
    return links


def settle_links(folder: Path) -> None:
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


def copy_folder(
    source: Path, target: Path, copy: Callable[[Path, Path], object], only: Collection[str] | None = None
) -> None:
    """Make `target` like `source`, with `copy` for each plain file. Symbolic links stay links.

    Given `only`, other files are left out, and so are links to folders outside `source`.
    """
    outward = [] if only is None else links_out_of(source)
    for parent, folders, files in os.walk(source):
        here = Path(parent).relative_to(source)
        (target / here).mkdir(parents=True)
        wanted = [here / name for name in folders if str(here / name) not in outward]
        wanted += [here / name for name in files if only is None or str(here / name) in only]
        for path in wanted:
            old, new = source / path, target / path
            with suppress(FileNotFoundError):  # a process that is still running may remove its own files
                if old.is_symlink():
                    new.symlink_to(os.readlink(old))
                elif old.is_file():
                    copy(old, new)
                elif old.exists() and not old.is_dir():  # a listing does not tell a pipe from a socket
                    os.mkfifo(new)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        shutil.copy2(source, target)


def detach(source: Path, target: Path) -> None:
    """Give `target` the bytes of `source`, in a file that nothing can write to once `source` is removed.

    Another name for a file, or a process that has it open, would go on changing it after a move. So it is
    copied, unless it is large and has neither: checkpoints should not need twice their space.
    """
    status = source.stat()
    if status.st_size > _ALWAYS_COPIED_BYTES and status.st_nlink == 1 and _has_no_writer(source):
        link_or_copy(source, target)
    else:
        shutil.copy2(source, target)


def _has_no_writer(file: Path) -> bool:
    """Linux grants a read lease only on a file that no process has open for writing."""
    if sys.platform != "linux":
        return False
    with file.open("rb") as opened:
        try:
            # A writer that comes meanwhile sends us a signal, and the default one would end this process.
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            return False
    return True
