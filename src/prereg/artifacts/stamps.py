"""Telling that a file has been written to, without reading it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """Changes whenever a file is written. Unlike its other times, `changed_ns` cannot be set back."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    links: int

    def was_written_since(self, earlier: Stamp | None) -> bool:
        """Return whether the file may have been written. A new hard link also moves `changed_ns`."""
        if earlier and self.links != earlier.links:
            return self._replace(links=earlier.links, changed_ns=earlier.changed_ns) != earlier
        return self != earlier


def stamp(file: Path | int) -> Stamp:
    status = os.stat(file)
    return Stamp(
        status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink
    )
