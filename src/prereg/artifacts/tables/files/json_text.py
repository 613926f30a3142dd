"""JSON text as DuckDB needs it: mending it, writing rows as it, and naming the line where it is invalid."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from prereg.artifacts.engine import file_literal
from prereg.artifacts.tables.files.lines import BLOCK_BYTES, MOST_ROW_BYTES, blocks_of
from prereg.artifacts.tables.files.names import format_suffix
from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.errors import FileFault

_DEFAULT_OBJECT_BYTES = 1 << 24
"""This is DuckDB's own limit for one row of JSON."""
_MARK_OR_BARE_RETURN = re.compile(rb"^\xef\xbb\xbf|\r[^\n]")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..))")
"""This matches an escaped backslash, a whole surrogate pair or, as its only group, half of a pair."""


def json_rows(path: Path) -> str:
    """Return a table expression for a prepared file, with each row in a column called `json`."""
    if format_suffix(path) == ".json":
        with path.open("rb") as file:
            layout = "array" if file.read(4096).lstrip().startswith(b"[") else "unstructured"
        object_bytes = _DEFAULT_OBJECT_BYTES
    else:
        layout = "newline_delimited"
        object_bytes = _room_for_longest_line(path)
    return (
        f"read_json_objects({file_literal(path)}, format = '{layout}', hive_partitioning = false, "
        f"maximum_object_size = {object_bytes})"
    )


def _room_for_longest_line(path: Path) -> int:
    """Return a size that no line exceeds. DuckDB's memory grows with it, so it is raised only at need.

    The file is probed at intervals, and not read: every line ends within an interval of its start, or
    else a probe lands in it.
    """
    interval = _DEFAULT_OBJECT_BYTES // 2
    longest_rest = 0
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, interval):
            file.seek(offset)
            longest_rest = max(longest_rest, len(file.readline()))
    return max(_DEFAULT_OBJECT_BYTES, interval + longest_rest)


def write_json_lines(rows: Iterable[object], request: ReadRequest) -> Path:
    """Write rows to a temporary file of JSON Lines, and return its path."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return request.write_copy("rows.jsonl", (encode(row) + "\n" for row in rows))


def mend_json(path: Path, request: ReadRequest) -> Path:
    """Return the file, or a copy without the things that Python reads and DuckDB does not.

    Those are a byte-order mark, bare carriage returns, and half an emoji from a text that was cut short,
    which becomes U+FFFD. Raises FileFault if a row of JSON Lines is too long.
    """
    with path.open("rb") as stream:
        has_mark_or_return = _MARK_OR_BARE_RETURN.search(stream.read(1 << 16))
    has_half_an_emoji = False
    for block in _blocks_of_json(path):  # Every block is read, so that every line's length is checked.
        has_half_an_emoji = has_half_an_emoji or _has_half_an_emoji(block)
    if not has_mark_or_return and not has_half_an_emoji:
        return path
    with path.open(encoding="utf-8-sig") as file:
        return request.write_copy(path.name, map(_without_half_emojis, file))


def refuse_invalid_json(text: str, lines_above: int = 0) -> None:
    """Raise FileFault with the line at fault, unless a text is blank or one JSON value."""
    try:
        json.loads(text.rstrip() or "{}", parse_int=str)  # Python refuses to convert a very long integer.
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 15) : error.pos + 15].strip()
        line = lines_above + error.lineno
        raise FileFault(f"line {line}: not valid JSON near {near!r}: {error.msg}.") from None


def _blocks_of_json(path: Path) -> Iterator[bytes]:
    """Yield a file in blocks that do not end within an escape."""
    if format_suffix(path) != ".json":
        yield from blocks_of(path, advice="Put each row on a line of its own, or name the file .json.")
        return
    # A document may be one line of any length, so its blocks end at a quote instead.
    with path.open("rb") as file:
        pending = bytearray()
        while block := file.read(BLOCK_BYTES):
            head, quote, tail = block.rpartition(b'"')
            if quote or len(pending) > MOST_ROW_BYTES:
                yield bytes(pending) + head + quote
                pending.clear()
            pending += tail
        yield bytes(pending)


def _has_half_an_emoji(block: bytes) -> bool:
    # Each test is slower than the one before it, and few blocks pass the first two.
    if b"\\" not in block or not _SURROGATE.search(block):
        return False
    return any(_ESCAPE.findall(block.decode("latin-1")))


def _without_half_emojis(line: str) -> str:
    return _ESCAPE.sub(lambda match: "\\ufffd" if match[1] else match[0], line)
