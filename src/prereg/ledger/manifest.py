"""The file that marks a folder as an archive of a study, and says which state of the ledger it holds.

Without git, nothing else would show that the newest records are gone. Whoever removes them can also rewrite
this file, so it is no witness: only a checkpoint that the reader got elsewhere is.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.errors import IntegrityError, UsageError
from prereg.ledger import checkpoints
from prereg.ledger.damage import Damage
from prereg.ledger.disk import read_plain
from prereg.ledger.git.attributes import MARKER
from prereg.ledger.git.repository import Repository
from prereg.ledger.record import Record

MANIFEST = "prereg-archive.json"


class Manifest(Struct, frozen=True, omit_defaults=True):
    """What an archive says of itself."""

    checkpoint: str
    """The checkpoint of the records in it."""
    copy_of: str | None = None
    """If it is an anonymous copy, the blinded checkpoint of the ledger that it was made from."""


def read_manifest(root: Path) -> Manifest | None:
    """Return a folder's manifest, or None if it is no archive. Raises IntegrityError if that is malformed."""
    if not (root / MANIFEST).exists():
        return None
    try:
        manifest = msgspec.json.decode(read_plain(root / MANIFEST), type=Manifest)
        checkpoints.parse(manifest.checkpoint)
    except (ValueError, UsageError, RecursionError):
        raise IntegrityError(
            f"{MANIFEST} was edited, and names no checkpoint. Get the archive again."
        ) from None
    return manifest


def check_manifest(root: Path, records: Sequence[Record]) -> list[Damage]:
    """Return damage if the folder is an archive, and its records are not all that it was made with."""
    manifest = read_manifest(root)
    if manifest and checkpoints.find_mismatch(checkpoints.parse(manifest.checkpoint), records):
        return [Damage(MANIFEST, "names records that were removed or rewritten", "Get the archive again.")]
    return []


def repository_of(root: Path) -> Repository | None:
    """Return a study's repository. An archive has none, wherever it lies, unless it was committed there."""
    if not (root / MANIFEST).exists():
        return Repository.around(root)
    repository = Repository.around(root) if shutil.which("git") else None
    return repository if repository and repository.has_held(MARKER) else None
