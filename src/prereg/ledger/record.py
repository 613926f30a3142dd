"""The bytes of one record. This module uses no disk, clock or git.

A stored record is one JSON object and a newline:

    {"sha256":"HASH","record":CONTENT}

HASH is the SHA-256 of exactly the bytes of CONTENT, and every other byte is fixed. So no byte of a record
can change unseen, and checking one does not depend on how JSON is spelled.

    stored = encode_record(record)
    decode_record(stored).hash      # HASH
    decode_record(stored + b" ")    # raises ValueError
"""

from hashlib import sha256

import msgspec
from msgspec import Raw, Struct

FORMAT = 2
"""New records are written in this format. Those of every earlier one are read, in any mixture."""
RECORD_FOLDERS = ("ledger/entries/", "ledger/runs/")
"""The folders under which `file_path` puts every record."""

_BEFORE_HASH = b'{"sha256":"'
_BEFORE_CONTENT = b'","record":'
_AFTER_CONTENT = b"}\n"
_HASH_DIGITS = 64
_CONTENT_START = len(_BEFORE_HASH) + _HASH_DIGITS + len(_BEFORE_CONTENT)
_ENTRIES_PER_FOLDER = 100


class Record(Struct, omit_defaults=True, kw_only=True, gc=False):
    """One fact in the ledger. It is either a numbered entry or a line in a run's file."""

    format: int
    kind: str
    entry: str | None = None
    """The entry's number, such as `18` or `G2`. A run's records have none."""
    time: str
    author: str
    parents: list[str]
    """The hashes of the records that were the newest when this one was written."""
    body: Raw
    hash: str = ""
    """This is filled in on reading, like `path`. Neither is part of the content."""
    path: str = ""


_CONTENT_DECODER = msgspec.json.Decoder(Record)


def encode_record(record: Record) -> bytes:
    """Return the bytes to store. An entry is indented to read well in a diff. Other records take one line."""
    content = msgspec.json.encode(record)
    if record.entry:
        content = msgspec.json.format(content, indent=1)
    digest = sha256(content).hexdigest()
    return _BEFORE_HASH + digest.encode() + _BEFORE_CONTENT + content + _AFTER_CONTENT


def decode_record(stored: bytes) -> Record:
    """Return the record in these bytes, once they are found to match their hash.

    Raises ValueError otherwise, with a message that is written to follow the file's name.
    """
    content = stored[_CONTENT_START : -len(_AFTER_CONTENT)]
    digest = sha256(content).hexdigest()
    expected_start = _BEFORE_HASH + digest.encode() + _BEFORE_CONTENT
    if not stored.startswith(expected_start) or not stored.endswith(_AFTER_CONTENT):
        cause = "has Windows line endings" if stored.endswith(b"\r\n") else "was edited"
        raise ValueError(f"{cause}: its bytes do not match its hash")
    try:
        record = _CONTENT_DECODER.decode(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"is not a record ({error})") from None
    if not 1 <= record.format <= FORMAT:
        raise ValueError(
            f"is in format {record.format}, and this prereg reads up to {FORMAT}: upgrade prereg"
        )
    record.hash = digest
    return record


def whole_lines(content: bytes) -> bytes:
    """Return a file without any last line that a crash cut short."""
    return content[: content.rfind(b"\n") + 1]


def split_number(entry: str) -> tuple[str, int]:
    """Return the series and the position of an entry's number. `G2` gives `("G", 2)`."""
    series = entry.rstrip("0123456789")
    digits = entry[len(series) :]
    return series, int(digits or 0)


def file_path(first: Record) -> str:
    """Return the path, from the study's root, of the file that starts with this record.

    The hash makes each name unique, so merges never conflict. Folders stay small, so commits stay cheap.
    """
    if first.entry:
        series, position = split_number(first.entry)
        folder_start = position - position % _ENTRIES_PER_FOLDER
        return f"ledger/entries/{series}{folder_start:04}/{first.entry}-{first.hash[:12]}.json"
    day = first.time[:10]
    second = first.time[:19].replace("-", "").replace(":", "")
    return f"ledger/runs/{day}/{second}Z-{first.hash[:12]}.jsonl"


def is_record_file(path: str) -> bool:
    """Return whether a path in a study must hold records. Hidden files and other programs' need not."""
    return path.startswith("ledger/") and path.endswith((".json", ".jsonl")) and "/." not in path
