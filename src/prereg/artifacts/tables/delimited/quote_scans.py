"""Quick searches of a file's bytes, which spare most files the slow reading in `quotes`.

Most files with quotes are sound, and reading them in Python would take several times as long as DuckDB does.
So the searches here work on a block's outline: its delimiters, quotes and newlines, with all else removed.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from prereg.artifacts.tables.delimited.text import is_number, is_number_or_missing
from prereg.artifacts.tables.files.lines import blocks_of
from prereg.artifacts.tables.files.stages import CsvHeader

_BREAKS_AS_TABS = bytes.maketrans(b"\r\n", b"\t\t")
_UNCLOSED_BEFORE_TAB = re.compile(rb'"(?<![^\t\n]")(?!(?:[^"\t\n]++|"")*+"(?![^\t\r\n]))')
"""This matches a quote at the start of a field, unless its closing quote is at the end of that field."""


def every_line_fits(path: Path, header: CsvHeader) -> bool:
    """Return whether each line below the header is blank, or has as many delimiters as the header."""
    fitting_outline = (header.delimiter * (len(header.names) - 1) + "\n").encode()
    for block in _blocks_below(path, header):
        misfits = _outline(block, header.delimiter).replace(fitting_outline, b"")
        if misfits and misfits != b"\n" * _count_blank_lines(block):
            return False
    return True


def may_have_stray_quotes(path: Path, header: CsvHeader, *, all_lines_fit: bool) -> bool:
    """Return whether anything suggests that a file's quotes are only text."""
    has_tabs = header.delimiter == "\t"
    if has_tabs and all_lines_fit and _has_open_quote_between_tabs(path):
        return True
    for first, second in _suspect_line_pairs(path, header):
        # Quoted prose often has the right count of commas by chance, so that alone is not enough.
        if has_tabs or all_lines_fit or _share_a_number(first, second):
            return True
    return False


def _blocks_below(path: Path, header: CsvHeader) -> Iterator[bytes]:
    for block in blocks_of(path, skip=header.rows_above + 1):
        yield block if block.endswith(b"\n") else block + b"\n"


def _outline(block: bytes, marks: str) -> bytes:
    """Return a block with nothing left of it but `marks` and newlines."""
    other_bytes = set(range(256)).difference(f"{marks}\n".encode())
    return block.translate(None, bytes(other_bytes))


def _count_blank_lines(block: bytes) -> int:
    return sum(not line.strip(b"\r") for line in block.split(b"\n")[:-1])


def _has_open_quote_between_tabs(path: Path) -> bool:
    """Return whether a field starts with a quote that does not close where the field ends."""
    for block in blocks_of(path):
        fields = b"\t" + block.translate(_BREAKS_AS_TABS)
        # Counting is quicker than the pattern, and clears a block whose quotes all open or close a field.
        are_all_at_ends = fields.count(b'"') == 2 * fields.count(b'\t"') == 2 * fields.count(b'"\t')
        if not are_all_at_ends and _UNCLOSED_BEFORE_TAB.search(block):
            return True
    return False


def _suspect_line_pairs(path: Path, header: CsvHeader) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the fields of each line with a lone quote and of the next, if both are as wide as the header."""
    delimiter = header.delimiter
    pattern = _suspect_pair_pattern(header)
    last_line = b""
    for new_lines in _blocks_below(path, header):
        block = last_line + new_lines  # A pair may straddle two blocks.
        last_line = block[block.rstrip(b"\r\n").rfind(b"\n") + 1 :]
        outline = b"\n" + _outline(block, delimiter + '"').replace(b'""', b"")
        if b'"' not in outline:
            continue
        lines: list[bytes] = []
        for match in pattern.finditer(outline):
            if not lines:  # Splitting is slow, and most blocks have no match.
                lines = block.split(b"\n")
            first = outline.count(b"\n", 0, match.start())
            second = first + 1 + len(match["blank_lines"])
            yield _fields(lines[first], delimiter), _fields(lines[second], delimiter)


def _suspect_pair_pattern(header: CsvHeader) -> re.Pattern[bytes]:
    """Return a pattern for the newline before such a pair, in an outline whose paired quotes are gone."""
    delimiter = header.delimiter
    fitting_line = f'"?(?:{delimiter}"?){{{len(header.names) - 1}}}\n'
    has_quote = f'(?={delimiter}*+")'
    return re.compile(f"\n{has_quote}(?={fitting_line}(?P<blank_lines>\n*){fitting_line})".encode())


def _fields(line: bytes, delimiter: str) -> list[str]:
    return line.decode().strip("\r").split(delimiter)


def _share_a_number(first: list[str], second: list[str]) -> bool:
    """Return whether one line has a number in a column where the other has a number or a missing value."""
    for texts in zip(first, second, strict=True):
        if any(map(is_number, texts)) and all(map(is_number_or_missing, texts)):
            return True
    return False
