"""Telling the quotes of CSV from quotes that are only text.

A script that joins its fields with tabs or commas quotes nothing. If one reply opens with a quote and a later
one ends with a quote, a CSV reader takes all the rows between them for one field.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from prereg.artifacts.tables.delimited.headers import blocks_of, is_number
from prereg.artifacts.tables.files.stages import Header
from prereg.errors import FileFault

_WELL_QUOTED = re.compile(r' ?"(?:[^"]|"")*" *')
_BREAKS_AS_TABS = bytes.maketrans(b"\r\n", b"\t\t")
_UNCLOSED_BEFORE_TAB = re.compile(rb'"(?<![^\t\n]")(?!(?:[^"\t\n]++|"")*+"(?![^\t\r\n]))')


class _OpenQuoteError(FileFault):
    pass


def quotes_are_text(path: Path, header: Header) -> bool:
    """Tell whether each line is a row, whatever its quotes. Raises TableError if that is in doubt."""
    if len(header.names) < 2:
        return False
    # The cheap tests come first, since most files with quotes are sound.
    every_line_fits = _every_line_fits(path, header)
    may_be_malformed = header.delimiter == "\t" and every_line_fits and _has_open_quote(path)
    if not may_be_malformed:
        needs_numbers = header.delimiter != "\t" and not every_line_fits
        if not any(not needs_numbers or _share_a_number(*pair) for pair in _suspect_lines(path, header)):
            return False
    try:
        for first_line, lines, row in _rows_of_several_lines(path, header):
            if not _are_rows(lines, row, header, every_line_fits):
                continue
            if every_line_fits:
                return True
            raise FileFault(
                f"line {first_line}: a quote opens here and closes on line {first_line + len(lines) - 1}, "
                "yet those lines look like rows. Write the file with a CSV library if they are "
                "rows, and as JSON Lines if they are one text."
            )
    except _OpenQuoteError:
        return every_line_fits and header.delimiter == "\t"
    return False


def refuse_open_quote(path: Path, header: Header) -> None:
    for _ in _rows_of_several_lines(path, header):
        pass


def requoted_lines(path: Path, delimiter: str) -> Iterator[str]:
    """Yield each line with its stray quotes escaped. A field that is well quoted stays so."""
    with path.open(encoding="utf-8-sig") as file:
        for line in file:
            fields = line.rstrip("\n").split(delimiter)
            for at, field in enumerate(fields):
                if '"' in field and not _WELL_QUOTED.fullmatch(field):
                    fields[at] = '"' + field.replace('"', '""') + '"'
            yield delimiter.join(fields) + "\n"


def _rows_in_blocks(path: Path, header: Header) -> Iterator[bytes]:
    for block in blocks_of(path, skip=header.rows_above + 1):
        yield block if block.endswith(b"\n") else block + b"\n"


def _outline(block: bytes, marks: str) -> bytes:
    """Return a block with nothing left of it but `marks` and line breaks, which is quick to search."""
    return block.translate(None, bytes(set(range(256)).difference(f"{marks}\n".encode())))


def _every_line_fits(path: Path, header: Header) -> bool:
    row = (header.delimiter * (len(header.names) - 1) + "\n").encode()
    for block in _rows_in_blocks(path, header):
        others = _outline(block, header.delimiter).replace(row, b"")
        if others and others != b"\n" * sum(not line.strip(b"\r") for line in block.split(b"\n")[:-1]):
            return False  # what is left is more than blank lines
    return True


def _has_open_quote(path: Path) -> bool:
    """Tell whether a field between tabs starts with a quote that does not close where the field ends."""
    for block in blocks_of(path):
        fields = b"\t" + block.translate(_BREAKS_AS_TABS)
        are_all_at_ends = fields.count(b'"') == 2 * fields.count(b'\t"') == 2 * fields.count(b'"\t')
        if not are_all_at_ends and _UNCLOSED_BEFORE_TAB.search(block):
            return True
    return False


def _suspect_lines(path: Path, header: Header) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the fields of each line with a lone quote and of the next, if both are as wide as the header."""
    mark, count = header.delimiter, len(header.names) - 1
    line = f'"?(?:{mark}"?){{{count}}}\n'
    pair = re.compile(f'\n(?={mark}*+")(?={line}(\n*){line})'.encode())
    last_line = b""
    for rows in _rows_in_blocks(path, header):
        block = last_line + rows
        last_line = block[block.rstrip(b"\r\n").rfind(b"\n") + 1 :]
        outline = b"\n" + _outline(block, mark + '"').replace(b'""', b"")
        if b'"' not in outline:
            continue
        lines: list[bytes] = []
        for found in pair.finditer(outline):
            lines = lines or block.split(b"\n")
            at = outline.count(b"\n", 0, found.start())
            first, second = lines[at], lines[at + 1 + len(found[1])]
            yield first.decode().strip("\r").split(mark), second.decode().strip("\r").split(mark)


def _share_a_number(first: list[str], second: list[str]) -> bool:
    for texts in zip(first, second, strict=True):
        if any(map(is_number, texts)) and all(is_number(text, or_missing=True) for text in texts):
            return True
    return False


def _rows_of_several_lines(path: Path, header: Header) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield the first line's number, the lines and the fields of each such row. Raises TableError."""
    lines: list[str] = []

    def remembered() -> Iterator[str]:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                lines.append(line)
                yield line

    reader = csv.reader(remembered(), delimiter=header.delimiter, strict=True)
    try:
        for at, row in enumerate(reader):
            if len(lines) > 1 and at > header.rows_above:
                yield reader.line_num - len(lines) + 1, lines, row
            lines.clear()
    except csv.Error:
        raise _OpenQuoteError(
            f"line {reader.line_num - len(lines) + 1}: a field opens with a quote and does not end with one. "
            "If the file is whole, write it with a CSV library, which escapes quotes."
        ) from None


def _are_rows(lines: list[str], joined: list[str], header: Header, every_line_fits: bool) -> bool:
    """Lines are rows if they are as wide as the header, with a number wherever the joined row has one."""
    split = [line.rstrip("\n").split(header.delimiter) for line in lines if line.strip()]
    rows = [row for row in split if len(row) == len(header.names)]
    # A script that quotes nothing also writes a reply's line breaks as they are, so a few lines may not fit.
    if 2 * len(rows) <= len(split) or rows[0] != split[0] or rows[-1] != split[-1]:
        return False
    if header.delimiter != "\t" and not every_line_fits and len(rows) * len(header.names) <= 4:
        return False  # one comma after a number is common in prose, and other rows are really quoted
    numeric = [at for at, text in enumerate(joined[: len(header.names)]) if is_number(text)]
    if not numeric:  # Prose has commas, but seldom tabs, and seldom the same count on every line of a file.
        return header.delimiter == "\t" or (every_line_fits and len(rows) * len(header.names) > 4)
    matching = [at for at in numeric if _are_numbers([row[at] for row in rows])]
    # A column of ids may hold both numbers and words.
    return bool(matching) if every_line_fits else matching == numeric


def _are_numbers(texts: list[str]) -> bool:
    return sum(map(is_number, texts)) > 1 and all(is_number(text, or_missing=True) for text in texts)
