"""From the bytes of a ledger's files to its records in order. Pure: no disk, clock or git."""

import heapq
import io
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from prereg.ledger.lfs import parse_pointer
from prereg.ledger.record import Record, decode_record, file_path


class Damage(Struct, frozen=True):
    path: str
    problem: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. {self.remedy}".rstrip()


class Chain(Struct):
    records: list[Record] = []
    """Parents before children."""
    damage: list[Damage] = []
    torn: list[str] = []
    """Run files whose last line was cut short by a crash. That line was never acknowledged."""
    uncommitted: list[str] = []
    """Files with records that git knows of, but not in HEAD's history."""
    filtered: list[str] = []
    """Files that first went into git in a form that cannot be read, as through a filter."""

    def heads(self) -> list[str]:
        followed = {parent for record in self.records for parent in record.parents}
        return sorted(record.hash for record in self.records if record.hash not in followed)


def read_chain(files: Mapping[str, bytes]) -> Chain:
    chain = Chain()
    by_hash: dict[str, Record] = {}
    for path, data in files.items():
        for record in read_file(path, data, chain):
            first = by_hash.setdefault(record.hash, record)
            if first is not record:
                chain.damage.append(Damage(path, f"repeats a record of {first.path}"))
    chain.records = _in_line(by_hash) or _in_order(by_hash, chain.damage)
    return chain


def read_file(path: str, data: bytes, chain: Chain) -> list[Record]:
    """The sound records of one file. What is wrong with it is added to `chain`."""
    if parse_pointer(data):
        chain.damage.append(Damage(path, "is a Git LFS pointer, and its records have not been downloaded"))
        return []
    is_run = path.endswith(".jsonl")
    lines = io.BytesIO(data).readlines() if is_run and data else [data]
    if is_run and len(lines) > 1 and not lines[-1].endswith(b"\n"):
        chain.torn.append(path)
        lines.pop()
    records: list[Record] = []
    for number, line in enumerate(lines, 1):
        try:
            record = decode_record(line)
            if is_run == bool(record.entry) or (number == 1 and file_path(record) != path):
                raise ValueError("does not belong in a file of this name: it was moved or inserted")
        except ValueError as error:
            chain.damage.append(Damage(path, f"line {number} {error}" if is_run else str(error)))
        else:
            record.path = path
            records.append(record)
    if is_run and not _each_follows_the_last(records):
        chain.damage.append(Damage(path, "has lines that were reordered"))
    return records


def _each_follows_the_last(records: list[Record]) -> bool:
    """No line may name a later line as its parent. Other files' records may come between two lines."""
    lines = {record.hash: number for number, record in enumerate(records)}
    return all(lines.get(parent, -1) <= at for at, record in enumerate(records) for parent in record.parents)


def _in_line(by_hash: dict[str, Record]) -> list[Record]:
    """The records if they form one straight line, as most ledgers do. Otherwise none."""
    after = {"".join(record.parents): record for record in by_hash.values()}
    line, record = [], after.get("")
    while record:
        line.append(record)
        record = after.get(record.hash)
    return line if len(line) == len(by_hash) and all(len(record.parents) < 2 for record in line) else []


def _in_order(by_hash: dict[str, Record], damage: list[Damage]) -> list[Record]:
    """A topological order. Clocks drift, so time only arranges records of which neither is first."""
    children: dict[str, list[Record]] = defaultdict(list)
    waiting: dict[str, int] = {}
    ready = []
    already_damaged = bool(damage)
    for record in by_hash.values():
        known = 0
        for parent in record.parents:
            if parent in by_hash:
                children[parent].append(record)
                known += 1
            elif not already_damaged:  # an edited record's children would only repeat the news
                damage.append(Damage(record.path, f"follows record {parent[:12]}, which was removed"))
        if known > 1:
            waiting[record.hash] = known
        elif not known:
            ready.append((record.time, record.hash))
    heapq.heapify(ready)
    ordered = []
    while ready:
        _, digest = heapq.heappop(ready)
        ordered.append(by_hash[digest])
        for child in children.get(digest, ()):
            if waiting.get(child.hash, 1) > 1:
                waiting[child.hash] -= 1
            else:
                heapq.heappush(ready, (child.time, child.hash))
    return ordered
