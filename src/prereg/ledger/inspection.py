"""Reading a ledger from disk, and checking it against all that remembers it. Nothing here writes.

There are three checks, as "Verifying" in docs/ledger.md lists them: the files' own hashes (`chain`), the
versions that git has (`git.history`), and prereg's copies of what it has not committed yet (`git.outbox`).
"""

import os
from pathlib import Path

from msgspec import field

from prereg.errors import IntegrityError
from prereg.ledger.chain import Chain, read_chain
from prereg.ledger.damage import merge_damage
from prereg.ledger.disk import read_plain
from prereg.ledger.git.history import History
from prereg.ledger.git.outbox import Outbox
from prereg.ledger.git.repository import Repository
from prereg.ledger.record import is_record_file


class Inspection(Chain):
    """A ledger's records and damage, with what else git had to say of its files."""

    uncommitted: list[str] = field(default_factory=list)
    """The files with records that git knows of, but not in HEAD's history."""
    filtered: list[str] = field(default_factory=list)
    """The files that first went into git in a form that cannot be read, as through a filter."""


def inspect_files(root: Path) -> Inspection:
    """Check the ledger of the study at `root` by its own hashes alone."""
    chain = read_chain(_read_files(root))
    return Inspection(records=chain.records, damage=chain.damage, torn=chain.torn)


def inspect_with_history(repository: Repository, outbox: Outbox) -> Inspection:
    """Make all three checks."""
    history = History(repository)  # made first, so that git works while the files are read
    files = _read_files(repository.root)
    chain = read_chain(files)
    spares = outbox.spares()
    findings = history.compare(files, spares)
    from_copies = findings.damage + outbox.compare(files, spares)
    return Inspection(
        records=chain.records,
        damage=merge_damage(chain.damage, from_copies),
        torn=chain.torn,
        uncommitted=findings.uncommitted,
        filtered=findings.filtered,
    )


def _read_files(root: Path) -> dict[str, bytes]:
    """Return the bytes of each record file. A link or a pipe reads as empty, and so shows as damage."""
    if (root / "ledger").is_symlink():
        raise IntegrityError("ledger is a symbolic link. The records must be in the study itself.")
    # Paths stay text here, because making a Path for each of many small files costs more than reading it.
    root_prefix = os.path.join(root, "")
    files = {}
    for folder, _, names in os.walk(root / "ledger"):
        relative_folder = folder.removeprefix(root_prefix)
        for name in names:
            path = f"{relative_folder}/{name}"
            if is_record_file(path):
                files[path] = read_plain(f"{folder}/{name}")
    return files
