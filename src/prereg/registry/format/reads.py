"""What the repository held at registration, and what an attempt read. Both came with format 2.

These fields and their defaults are part of the ledger's format. Paths are relative to the study, except
those of files outside its repository.
"""

import os
from collections.abc import Collection, Iterator

from msgspec import Struct

from prereg.registry.format.phase import Pins

UNSET = "unset"
"""This stands in place of a digest for a variable that had no value."""
SECRET = "secret"
"""This stands in place of a digest for a credential, whether it was set or not."""


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """All files of the repository that git does not ignore, as they stood at registration."""

    tree: str | None = None
    """Git's tree of the last commit, or None if there was no commit."""
    files: Pins = {}
    """The files that were not in that tree, or differed from it."""
    deleted: list[str] = []
    """The files of that tree that were not there."""


class FileChange(Struct, frozen=True, omit_defaults=True):
    """The pins of one file before and after an amendment. None means that it was not there."""

    before: str | None = None
    after: str | None = None


class Reads(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What one attempt read. A path that ends in a slash stands for many files below that folder."""

    files: Pins = {}
    """The registered files that it read, or must be assumed to have read."""
    assumed: list[str] = []
    """Those of `files` that it was not seen to read."""
    other_files: dict[str, str] = {}
    """The ignored, outside and `unpinned` files that it read, with their hashes."""
    changed_at: dict[str, str] = {}
    """When each of those last changed, unless a cell wrote it or it is `unpinned`."""
    missing: list[str] = []
    """The unregistered files that it looked for and did without."""
    variables: dict[str, str] = {}
    """The variables that the study's own code asked for, each with a keyed digest, `UNSET` or `SECRET`."""
    mentioned_variables: dict[str, str] = {}
    """Likewise, those that its code names but did not ask for this time."""
    places_to_write: list[str] = []
    """Those of either kind that named a file or folder from which it took nothing."""
    variable_key: str = ""
    """The name of the key behind those digests. Digests under different keys cannot be compared."""
    packages: dict[str, str] = {}
    """The packages that it imported, with their versions."""
    unobserved: list[str] = []
    """The programs that it started and whose reads could not be seen."""
    native_code: bool = False
    """Whether it loaded compiled code, which can read files unseen."""
    pins_only: bool = False
    """Whether it could be held only to its pins, since the entry's snapshot was not to be had."""
    perhaps_sealed: list[str] = []
    """The held-out files that it does not open, and that were read while it ran code that is not observed."""

    def among(self, paths: Collection[str]) -> set[str]:
        """Return those of these registered files that were read, or lie in a folder that stands for many."""
        read = {path for path in self.files if path in paths}
        folders = {path for path in self.files if path.endswith("/")}
        if folders:
            read.update(path for path in paths if not folders.isdisjoint(folders_above(path)))
        return read


def folders_above(path: str) -> Iterator[str]:
    """Yield each folder that a path lies in, the nearest first. `./` is for files that are in no other."""
    folder = os.path.dirname(path.rstrip("/"))
    if not folder:
        yield "./"
    while folder.strip("/"):
        yield f"{folder}/"
        folder = os.path.dirname(folder)
