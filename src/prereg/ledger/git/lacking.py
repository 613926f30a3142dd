"""The records that are known in this repository, and that a working tree lacks. Nothing here writes.

Git is no eraser: a reset, a stash or another branch hides no record. Readers go by the files on disk
together with those found here, and the next append writes them back.

A file counts only if it passes `chain`'s rules, extends what is on disk, and has all its parents. So a
damaged copy or branch cannot stop work on a sound ledger.
"""

from collections import Counter
from collections.abc import Mapping
from hashlib import sha256

from msgspec import Struct

from prereg.ledger.chain import read_chain, read_file
from prereg.ledger.git.artifacts import shared_by, shared_path
from prereg.ledger.git.branches import contents_at
from prereg.ledger.git.known import KnownFiles
from prereg.ledger.git.repository import Repository
from prereg.ledger.record import Record, is_record_file, whole_lines
from prereg.words import listing, plural


class Lacking(Struct):
    """What a working tree lacks. It is false if that is nothing."""

    files: dict[str, bytes] = {}
    """All that each absent or shortened file should hold."""
    records: list[Record] = []

    def __bool__(self) -> bool:
        return bool(self.files)

    def describe(self) -> str:
        """Name what is lacking, as in "entry 2 and 1 run"."""
        entries = [record.entry for record in self.records if record.entry]
        runs = len(self.files) - len(entries)
        parts = []
        if entries:
            parts.append(f"{'entry' if len(entries) == 1 else 'entries'} {listing(entries, 5)}")
        if runs:
            parts.append(plural(runs, "run"))
        return " and ".join(parts)

    def notice(self) -> str:
        """Return what a command that only reads says of it."""
        return (
            f"This working tree lacks {self.describe()}, which this repository has recorded. "
            "That counts as known, and the next `prereg run` or `prereg add` brings it back."
        )


def find_lacking(on_disk: Mapping[str, bytes], elsewhere: Mapping[str, list[bytes]]) -> Lacking:
    """Return what the files on disk lack, given other versions of each."""
    longest: dict[str, bytes] = {}
    for path, versions in elsewhere.items():
        for version in versions:
            so_far = longest.get(path) or on_disk.get(path, b"")
            if len(version) > len(so_far):
                content = sound_part(path, version)
                if len(content) > len(so_far) and content.startswith(so_far):
                    longest[path] = content
    if not longest:
        return Lacking()

    lacking = Lacking()
    rooted = _with_all_their_parents(read_chain({**on_disk, **longest}).records)
    counts = Counter(record.path for record in rooted)
    for path, content in longest.items():
        present = {record.hash for record in read_file(path, on_disk.get(path, b"")).records}
        if counts[path] > len(present):
            lacking.files[path] = _first_records(path, content, counts[path])
            records = read_file(path, lacking.files[path]).records
            lacking.records += [record for record in records if record.hash not in present]
    lacking.records.sort(key=lambda record: record.time)
    return lacking


def sound_part(path: str, content: bytes) -> bytes:
    """Return the whole lines of a record file, or nothing if it is damaged or is no record file."""
    if not is_record_file(path) or read_file(path, content).damage:
        return b""
    return whole_lines(content)


def _with_all_their_parents(records: list[Record]) -> list[Record]:
    """Return the records of which no ancestor is missing. Parents must come first."""
    rooted: dict[str, Record] = {}
    for record in records:
        if all(parent in rooted for parent in record.parents):
            rooted[record.hash] = record
    return list(rooted.values())


def _first_records(path: str, content: bytes, count: int) -> bytes:
    if not path.endswith(".jsonl"):
        return content
    return b"".join(line + b"\n" for line in content.split(b"\n")[:count])


def artifacts_of(
    lacking: Lacking, known: KnownFiles, repository: Repository, tips: list[str]
) -> dict[str, bytes]:
    """Return each shared artifact of the lacking records, by its path, if a copy or a branch has it."""
    digests = {shared_path(name): name.partition(".")[0] for name in shared_by(lacking.records)}
    by_digest = {sha256(content).hexdigest(): content for content in map(known.read, digests)}
    uncopied = [path for path, digest in digests.items() if digest not in by_digest]
    for content in contents_at(repository, tips, uncopied):
        by_digest[sha256(content).hexdigest()] = content
    return {path: by_digest[digest] for path, digest in digests.items() if digest in by_digest}
