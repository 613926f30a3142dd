"""The end of a ledger, which is remembered between commands so that appending costs the same at any size.

A remembered tip is used only while git reports the ledger as prereg last left it. `prereg verify` never
uses one.
"""

from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.ledger.disk import read_if_there, write_whole
from prereg.ledger.git.branches import have_new_records
from prereg.ledger.git.changes import has_edits, is_untouched_since
from prereg.ledger.git.repository import Repository
from prereg.ledger.record import Record, split_number

_FILE_NAME = "checked"


class Tip(Struct):
    """All that an append needs to know of the records before it."""

    heads: list[str] = []
    numbers: dict[str, int] = {}
    """The position of the highest entry in each series."""
    commit: str | None = None
    """Git's HEAD when the ledger and its history were found whole."""
    stamp: str | None = None
    """The stamp of the known files, when the working tree had them all."""
    branches: list[str] = []
    """The last commits of the unmerged branches that have been searched for records."""

    def count_entry(self, record: Record) -> None:
        """Mark a record's number as taken, if it has one."""
        if record.entry:
            series, position = split_number(record.entry)
            self.numbers[series] = max(position, self.numbers.get(series, 0))


def remember_tip(folder: Path, tip: Tip) -> None:
    """Keep the tip of a ledger that is whole and committed, in a study's local folder."""
    write_whole(folder / _FILE_NAME, msgspec.json.encode(tip), synced=False)


def recall_tip(folder: Path, repository: Repository, stamp: str) -> Tip | None:
    """Return the remembered tip. None means that there is none, or that the ledger may have changed since."""
    try:
        tip = msgspec.json.decode(read_if_there(folder / _FILE_NAME), type=Tip)
    except msgspec.DecodeError:
        return None
    if tip.stamp != stamp or not tip.commit or not is_untouched_since(repository, tip.commit):
        return None
    if has_edits(repository) or have_new_records(repository, tip.branches):
        return None
    return tip
