"""The bytes of one record. Pure: no disk, clock or git.

A stored record is `{"sha256":"HASH","record":CONTENT}` and a newline, where HASH covers exactly the
bytes of CONTENT. Every other byte is fixed, so no byte of a record can change unseen.
"""

from hashlib import sha256

import msgspec
from msgspec import Raw, Struct

FORMAT = 1

_OPEN, _MIDDLE, _CLOSE = b'{"sha256":"', b'","record":', b"}\n"
_HASH_END = len(_OPEN) + 64
_CONTENT_START = _HASH_END + len(_MIDDLE)


class Record(Struct, omit_defaults=True, kw_only=True, gc=False):
    format: int
    kind: str
    entry: str | None = None
    """The entry's number, such as `18` or `G2`. Run records have none."""
    time: str
    author: str
    parents: list[str]
    body: Raw
    hash: str = ""
    """Filled in on reading, like `path`: neither is part of the content."""
    path: str = ""


_decode = msgspec.json.Decoder(Record).decode


def encode_record(record: Record) -> bytes:
    """Entries are indented, to read well in a diff. Run records take one line each."""
    content = msgspec.json.encode(record)
    if record.entry:
        content = msgspec.json.format(content, indent=1)
    return _OPEN + sha256(content).hexdigest().encode() + _MIDDLE + content + _CLOSE


def decode_record(stored: bytes) -> Record:
    """The record in `stored`. Raises ValueError, which says what is wrong with it."""
    content = stored[_CONTENT_START : -len(_CLOSE)]
    digest = sha256(content).hexdigest()
    if stored[:_CONTENT_START] != _OPEN + digest.encode() + _MIDDLE or not stored.endswith(_CLOSE):
        cause = "has Windows line endings" if stored.endswith(b"\r\n") else "was edited"
        raise ValueError(f"{cause}: its bytes do not match its hash")
    try:
        record = _decode(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"is not a record ({error})") from None
    if record.format != FORMAT:
        raise ValueError(f"is in format {record.format}, and this prereg reads {FORMAT}: upgrade prereg")
    record.hash = digest
    return record


def split_number(entry: str) -> tuple[str, int]:
    """The series and position of an entry number: `G2` gives `("G", 2)`."""
    series = entry.rstrip("0123456789")
    return series, int(entry[len(series) :] or 0)


def file_path(first: Record) -> str:
    """Where the file that starts with this record lies in its study.

    The hash makes names unique, so merges never conflict. Folders stay small, so commits stay cheap.
    """
    if first.entry:
        series, position = split_number(first.entry)
        return f"ledger/entries/{series}{position // 100 * 100:04}/{first.entry}-{first.hash[:12]}.json"
    stamp = first.time[:19].replace("-", "").replace(":", "")
    return f"ledger/runs/{first.time[:10]}/{stamp}Z-{first.hash[:12]}.jsonl"
