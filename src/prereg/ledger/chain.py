"""Checking a ledger's files, and putting their records in order. This module uses no disk, clock or git.

The files are sound if all of these rules hold:

1. Each record's bytes match its hash.
2. An entry is alone in a `.json` file, and a run's records are the lines of a `.jsonl` file. Each file's
   path is the one that its first record gives it.
3. No line of a run's file names a later line as its parent.
4. No record occurs twice.
5. Every parent that a record names is there.

A record's hash covers its parents' hashes. So whoever changes or removes a record must also rewrite all
that come after it. These rules cannot show that, nor that the newest records are gone. `git.history` and
`checkpoints` can.

    chain = read_chain({"ledger/entries/0000/1-5f0c1d2e3a4b.json": data})
    if not chain.damage:
        print(chain.records, chain.heads())

Damage is returned and never raised, so that all of it can be reported at once.
"""

import heapq
import io
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from prereg.ledger.damage import Damage
from prereg.ledger.lfs import parse_pointer
from prereg.ledger.record import Record, decode_record, file_path

_MISPLACED = "does not belong in a file of this name: it was moved or inserted"


class Chain(Struct):
    """What some files of a ledger hold. The records can be trusted only if there is no damage."""

    records: list[Record] = []
    """Parents come before their children."""
    damage: list[Damage] = []
    torn: list[str] = []
    """The run files whose last line a crash cut short. That line was never acknowledged, so it is ignored."""

    def heads(self) -> list[str]:
        """Return the hashes of the records that no other follows. A merge leaves more than one."""
        parents: set[str] = set()
        for record in self.records:
            parents.update(record.parents)
        return sorted(record.hash for record in self.records if record.hash not in parents)


def read_chain(files: Mapping[str, bytes]) -> Chain:
    """Check a whole ledger, which is given as the bytes of each path, against all five rules."""
    chain = Chain()
    by_hash: dict[str, Record] = {}
    for path, data in files.items():
        for record in _read_records(path, data, chain):
            if record.hash in by_hash:  # rule 4
                chain.damage.append(Damage(path, f"repeats a record of {by_hash[record.hash].path}"))
            else:
                by_hash[record.hash] = record
    # An edited record was left out above, so its children would only report the same damage again.
    if not chain.damage:
        chain.damage = _missing_parents(by_hash)
    chain.records = _parents_first(by_hash)
    return chain


def read_file(path: str, data: bytes) -> Chain:
    """Check one file alone, against rules 1 to 3."""
    chain = Chain()
    chain.records = _read_records(path, data, chain)
    return chain


def _read_records(path: str, data: bytes, chain: Chain) -> list[Record]:
    """Return the sound records of one file, and note in `chain` what is wrong with it."""
    if parse_pointer(data):
        chain.damage.append(Damage(path, "is a Git LFS pointer, and its records have not been downloaded"))
        return []
    if path.endswith(".jsonl"):
        return _read_run(path, data, chain)
    try:
        return [_read_entry(path, data)]
    except ValueError as error:
        chain.damage.append(Damage(path, str(error)))
        return []


def _read_entry(path: str, data: bytes) -> Record:
    record = decode_record(data)  # rule 1
    if not record.entry or file_path(record) != path:  # rule 2
        raise ValueError(_MISPLACED)
    record.path = path
    return record


def _read_run(path: str, data: bytes, chain: Chain) -> list[Record]:
    lines = io.BytesIO(data).readlines() or [b""]  # an empty file is damage too
    # The first line is written whole or not at all, so a crash can only tear a later one.
    if len(lines) > 1 and not lines[-1].endswith(b"\n"):
        chain.torn.append(path)
        lines.pop()
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append(_read_run_line(path, line, is_first=number == 1))
        except ValueError as error:
            chain.damage.append(Damage(path, f"line {number} {error}"))
    if _is_reordered(records):
        chain.damage.append(Damage(path, "has lines that were reordered"))
    return records


def _read_run_line(path: str, line: bytes, *, is_first: bool) -> Record:
    record = decode_record(line)  # rule 1
    if record.entry or (is_first and file_path(record) != path):  # rule 2
        raise ValueError(_MISPLACED)
    record.path = path
    return record


def _is_reordered(records: list[Record]) -> bool:
    """Apply rule 3. A line's parent may be in another file, since other commands append during a run."""
    later_hashes: set[str] = set()
    for record in reversed(records):
        if not later_hashes.isdisjoint(record.parents):
            return True
        later_hashes.add(record.hash)
    return False


def _missing_parents(by_hash: Mapping[str, Record]) -> list[Damage]:
    """Apply rule 5."""
    damage = []
    for record in by_hash.values():
        for parent in record.parents:
            if parent not in by_hash:
                damage.append(Damage(record.path, f"follows record {parent[:12]}, which was removed"))
    return damage


def _parents_first(by_hash: Mapping[str, Record]) -> list[Record]:
    """Sort the records topologically, by Kahn's algorithm.

    Clocks drift, so time only arranges records of which neither follows the other.
    """
    children: dict[str, list[Record]] = defaultdict(list)
    unplaced_parents: dict[str, int] = {}
    ready: list[tuple[str, str]] = []
    for record in by_hash.values():
        count = 0
        for parent in record.parents:
            if parent in by_hash:
                children[parent].append(record)
                count += 1
        unplaced_parents[record.hash] = count
        if count == 0:
            heapq.heappush(ready, (record.time, record.hash))

    ordered = []
    while ready:
        _, digest = heapq.heappop(ready)
        ordered.append(by_hash[digest])
        for child in children.get(digest, ()):
            unplaced_parents[child.hash] -= 1
            if unplaced_parents[child.hash] == 0:
                heapq.heappush(ready, (child.time, child.hash))
    return ordered
