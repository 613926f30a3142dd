"""One line that stands for a whole ledger. This module uses no disk, clock or git.

Each record holds its parents' hashes, so the newest records' hashes fix every byte of every earlier one.
A ledger that has those records contains that state, whatever has been done to it or to git since.

    line = str(checkpoint_of(chain.records, chain.heads()))     # prereg1:18:342:5f0c...
    find_mismatch(parse(line), later_chain.records)             # None, if the ledger has only grown
"""

import re
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import NamedTuple

from prereg.errors import UsageError
from prereg.ledger.record import Record

_LINE = re.compile(
    r"prereg1:(?P<entry>\w+):(?P<records>[0-9]{1,12}):(?P<heads>[0-9a-f]{64}(?:\+[0-9a-f]{64})*)",
    re.IGNORECASE,
)
_ADDED_BY_WRAPPING = re.compile(r"[\s>\u00ad\u200b-]")
"""White space, an email's quotation marks, hyphens, soft hyphens and zero-width spaces."""


class Checkpoint(NamedTuple):
    """One state of a ledger. The heads fix it, and the other two fields describe it to a reader."""

    entry: str
    """The number of the last entry that it covers."""
    records: int
    heads: list[str]

    def __str__(self) -> str:
        return f"prereg1:{self.entry}:{self.records}:{'+'.join(self.heads)}"


def covered_records(records: Sequence[Record], heads: Collection[str]) -> list[Record]:
    """Return the records with these hashes and all their ancestors. Parents come first in both lists."""
    wanted = set(heads)
    covered = []
    for record in reversed(records):
        if record.hash in wanted:
            wanted.update(record.parents)
            covered.append(record)
    covered.reverse()
    return covered


def checkpoint_of(records: Sequence[Record], heads: Collection[str]) -> Checkpoint:
    """Return the checkpoint of the ledger as it was when `heads` were its newest records."""
    covered = covered_records(records, heads)
    last_entry = "0"
    for record in covered:
        if record.entry:
            last_entry = record.entry
    return Checkpoint(last_entry, len(covered), sorted(heads))


def blinded(checkpoint: Checkpoint) -> Checkpoint:
    """Return a checkpoint that fixes the same state, with hashes that no search of a public ledger finds."""
    return checkpoint._replace(heads=sorted(map(_blind, checkpoint.heads)))


def unblinded(checkpoint: Checkpoint, records: Sequence[Record]) -> Checkpoint:
    """Return a checkpoint with the hashes of the records that it stands for, if it was blinded."""
    originals = {_blind(record.hash): record.hash for record in records}
    return checkpoint._replace(heads=sorted(originals.get(head, head) for head in checkpoint.heads))


def _blind(digest: str) -> str:
    return sha256(f"blinded {digest}".encode()).hexdigest()


def parse(text: str) -> Checkpoint:
    """Return the one checkpoint in a text, or raise UsageError.

    A paper or an email may have wrapped the line, or put words round it.
    """
    matches = list(_LINE.finditer(_ADDED_BY_WRAPPING.sub("", text)))
    if len(matches) != 1:
        raise UsageError(
            f"{text[:100]!r} is not one whole checkpoint. A checkpoint is what `prereg checkpoint` prints: "
            "prereg1:ENTRY:RECORDS:HASH, with a hash of 64 digits."
        )
    [match] = matches
    heads = match["heads"].lower().split("+")
    return Checkpoint(match["entry"], int(match["records"]), sorted(heads))


def find_mismatch(checkpoint: Checkpoint, records: Sequence[Record]) -> str | None:
    """Say how a ledger fails to contain a checkpoint's state. None means that it does contain it."""
    state = f"the state of the checkpoint ({checkpoint.records:,} records, through entry {checkpoint.entry})"
    absent = set(checkpoint.heads) - {record.hash for record in records}
    if absent:
        return (
            f"The ledger does not contain {state}: it has no record {min(absent)[:12]}. It was rewritten or "
            "cut short, or is another study's or an older copy, or the checkpoint was miscopied."
        )
    actual = checkpoint_of(records, checkpoint.heads)
    if actual != checkpoint:
        return f"The hash is not that of {state}, but of {actual.records:,} through entry {actual.entry}."
    return None
