"""A held-out set as the ledger stores it. These fields and their defaults are part of the ledger's format."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from prereg.artifacts.tables.sketches import Sketch, is_mostly_in
from prereg.artifacts.tables.table import RowDigest

HELD_OUT = "held_out"
"""The section of a plan."""
ENCRYPTED_SUFFIX = ".age"
FEWEST_TELLING_BYTES = 16
"""A smaller file, such as an empty one or a single label, equals too many others to be known as a copy."""


class HeldFile(Struct, frozen=True, omit_defaults=True):
    """One file of a held-out set."""

    sha256: str
    size: int
    """Its size in bytes, which spares hashing most of the files that could be copies of it."""
    rows: RowDigest | None = None
    """Its rows, by which it is known when it is saved again. None if it is no table."""

    def contents(self) -> set[str]:
        """Return the hashes by which the file is known."""
        return {self.sha256, self.rows.sha256} if self.rows else {self.sha256}


class HeldOut(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Files that only the phases which open them may read."""

    patterns: list[str]
    """The files, folders and patterns, as the plan gives them."""
    looks: int | None = None
    """How many looks the study may take. None means that this plan does not say."""
    files: dict[str, HeldFile] = {}
    """The files that the patterns stood for at registration, by path."""
    sketch: Sketch = {}
    """A sample of its tables' rows, by which a set that was cut from it is known. It is in no key."""

    def contents(self) -> frozenset[str]:
        """Return the hashes by which the set is known, under any name and in any plan."""
        telling = [file for file in self.files.values() if file.size >= FEWEST_TELLING_BYTES]
        return frozenset().union(*(file.contents() for file in telling or self.files.values()))

    def encrypted_files(self) -> list[str]:
        """Return the paths of the files that are kept encrypted with age."""
        return [path for path in self.files if path.endswith(ENCRYPTED_SUFFIX)]


def contents_of(sets: Mapping[str, HeldOut], names: Iterable[str]) -> frozenset[str]:
    """Return the hashes by which some of a plan's sets are known, such as those that a phase opens."""
    contents: set[str] = set()
    for name in names:
        contents |= sets[name].contents()
    return frozenset(contents)


def with_sources(contents: frozenset[str], sets: Collection[HeldOut]) -> frozenset[str]:
    """Return the contents of some of these sets, with those of each other that has most of the rows of one.

    This goes one way. A part has had every look at the whole, but a look at a small part leaves the whole
    fresh, and so it does the other parts.
    """
    sketches = [held.sketch for held in sets if held.sketch and held.contents() <= contents]
    found = contents
    for other in sets if sketches else ():
        if not other.contents() <= found and any(is_mostly_in(sketch, other.sketch) for sketch in sketches):
            found |= other.contents()
    return found
