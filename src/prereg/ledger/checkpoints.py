"""One line that stands for a whole ledger. Pure: no disk, clock or git.

Each record holds its parents' hashes, so the newest records' hashes fix every byte of every earlier one.
A ledger that has those records contains that state, whatever has been done to it or to git since.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from prereg.errors import UsageError
from prereg.ledger.record import Record

_LINE = re.compile(r"prereg1:(\w+):([0-9]{1,12}):([0-9a-f]{64}(?:\+[0-9a-f]{64})*)", re.IGNORECASE)


class Checkpoint(NamedTuple):
    entry: str
    """The last one that it covers."""
    records: int
    heads: list[str]

    def __str__(self) -> str:
        return f"prereg1:{self.entry}:{self.records}:{'+'.join(self.heads)}"


def covered_records(records: Sequence[Record], heads: Collection[str]) -> list[Record]:
    """The records with these hashes, and all that came before them. Parents come first in both lists."""
    wanted, found = set(heads), []
    for record in reversed(records):
        if record.hash in wanted:
            wanted.update(record.parents)
            found.append(record)
    return found[::-1]


def checkpoint_of(records: Sequence[Record], heads: Collection[str]) -> Checkpoint:
    found = covered_records(records, heads)
    entry = next((record.entry for record in reversed(found) if record.entry), "0")
    return Checkpoint(entry, len(found), sorted(heads))


def parse(text: str) -> Checkpoint:
    """A paper or an email may have wrapped the line, or put words round it."""
    found = list(_LINE.finditer(re.sub(r"[\s>\u00ad\u200b-]", "", text)))
    if len(found) != 1:
        raise UsageError(
            f"{text[:100]!r} is not one whole checkpoint. A checkpoint is what `prereg checkpoint` prints: "
            "prereg1:ENTRY:RECORDS:HASH, with a hash of 64 digits."
        )
    return Checkpoint(found[0][1], int(found[0][2]), sorted(found[0][3].lower().split("+")))


def find_mismatch(checkpoint: Checkpoint, records: Sequence[Record]) -> str | None:
    """How a ledger fails to contain a checkpoint's state, if it does."""
    state = f"the state of the checkpoint ({checkpoint.records:,} records, through entry {checkpoint.entry})"
    if absent := set(checkpoint.heads) - {record.hash for record in records}:
        return (
            f"The ledger does not contain {state}: it has no record {min(absent)[:12]}. It was rewritten or "
            "cut short, or is another study's or an older copy, or the checkpoint was miscopied."
        )
    if (found := checkpoint_of(records, checkpoint.heads)) != checkpoint:
        return f"The hash is not that of {state}, but of {found.records:,} through entry {found.entry}."
    return None
