"""Lines that DuckDB cannot take: lines of spaces, and mixed line endings.

Endings are mixed when a header is written by hand above rows from `csv.writer`. DuckDB's strict mode refuses
such a file, and its lenient mode drops rows without a word.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.tables.files.lines import blocks_of

_SPACES_ONLY = re.compile(rb"\n +\r?$", re.MULTILINE)


class LineScan(NamedTuple):
    """A scan has what one pass over a file's bytes shows."""

    is_even: bool
    """This is true if DuckDB can take the lines as they are."""
    has_returns: bool
    has_quotes: bool


def scan_lines(path: Path) -> LineScan:
    """Look through a whole file. Raises FileFault if a line is too long."""
    has_returns = has_quotes = has_ending_but_crlf = has_line_of_spaces = False
    for block in blocks_of(path):
        has_quotes = has_quotes or b'"' in block
        if b"\r" in block:
            has_returns = True
            is_all_crlf = block.count(b"\r") == block.count(b"\n") == block.count(b"\r\n")
            has_ending_but_crlf |= not is_all_crlf
        else:
            has_ending_but_crlf |= b"\n" in block
        if b" " in block and not has_line_of_spaces:
            has_line_of_spaces = bool(_SPACES_ONLY.search(b"\n" + block))
    has_mixed_endings = has_returns and has_ending_but_crlf
    return LineScan(not has_line_of_spaces and not has_mixed_endings, has_returns, has_quotes)


def even_lines(path: Path) -> Iterator[str]:
    """Yield a file's lines with newlines for their endings, and with lines of spaces made blank."""
    with path.open(encoding="utf-8-sig") as file:
        for line in file:
            yield line if line.strip(" \n") else "\n"
