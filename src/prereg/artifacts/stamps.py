"""Stamps, which tell that a file has been written to without reading it."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import NamedTuple

_COARSEST_CLOCK_NS = 2_000_000_000


class Stamp(NamedTuple):
    """A stamp changes whenever its file is written. Unlike other times, `changed_ns` cannot be set back."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    links: int

    def was_written_since(self, earlier: Stamp | None) -> bool:
        """Return whether the file may have been written. It may have been if there is no earlier stamp."""
        if earlier and self.links != earlier.links:
            # Making a hard link moves `changed_ns` too, so here only the other fields can show a write.
            return self._replace(links=earlier.links, changed_ns=earlier.changed_ns) != earlier
        return self != earlier


def stamp(file: Path | int) -> Stamp:
    """Return the present stamp of a file, given its path or an open descriptor."""
    status = os.stat(file)
    return Stamp(
        status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_nlink
    )


def is_settled(changed_ns: int) -> bool:
    """Return whether any further write to a file that last changed at this time must change its stamp.

    Some file systems keep whole seconds, so a fresh file could change again under the same stamp.
    """
    return time.time_ns() - changed_ns > _COARSEST_CLOCK_NS
