"""Delimited text: fields between commas, semicolons or tabs."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import label_text
from prereg.artifacts.engine import file_literal, json_object
from prereg.artifacts.tables.delimited.frame_headers import has_row_names, refuse_stacked_header
from prereg.artifacts.tables.delimited.headers import (
    MOST_ROW_BYTES,
    blocks_of,
    csv_rows,
    find_header,
    guess_header,
)
from prereg.artifacts.tables.delimited.quotes import quotes_are_text, refuse_open_quote, requoted_lines
from prereg.artifacts.tables.files.names import delimiter_of
from prereg.artifacts.tables.files.stages import Header, Request, TextTable, Tidy
from prereg.artifacts.tables.formats.base import Parts, TableFormat
from prereg.artifacts.tables.lookup.fields import locate, undeclared_names
from prereg.errors import FileFault
from prereg.words import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SPACES_ONLY = re.compile(rb"\n +\r?$", re.MULTILINE)
_TOTALS = (b"total", b"totals", b"grand total", b"sum", b"mean", b"average", b"avg", b"overall")


class Csv(TableFormat):
    def tidy(self, path: Path, request: Request) -> Tidy:
        """Every copy keeps its lines where they were, so messages can name them."""
        is_even, has_returns, has_quotes = _scan(path)
        if not is_even:
            with path.open(encoding="utf-8-sig") as file:
                path = request.copy(path.name, (line if line.strip(" \n") else "\n" for line in file))
        header = header_of(path, request)
        refuse_stacked_header(path, header, is_guess=request.columns is None)
        if has_quotes and has_row_names(path, header):
            with path.open(encoding="utf-8-sig") as file:
                path = request.copy(path.name, _with_first(header.delimiter, file))
        elif has_quotes and quotes_are_text(path, header):
            path = request.copy(path.name, requoted_lines(path, header.delimiter))
        return Tidy(path, may_quote_returns=has_returns and has_quotes)

    def open(self, connection: DuckDBPyConnection, file: Tidy, request: Request) -> TextTable:
        path, header = file.path, header_of(file.path, request)
        found = locate(header.names, request.columns or {}, request.optional, header.rows_above + 1)
        _refuse_total_row(path, header)
        names = [f"c{index}" for index in range(len(header.names))]
        types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        rows = (
            f"read_csv({file_literal(path)}, auto_detect = false, header = true, skip = {header.rows_above}, "
            f"delim = '{header.delimiter}', quote = '\"', escape = '\"', columns = {{{types}}}, "
            f"max_line_size = {min(MOST_ROW_BYTES, path.stat().st_size + 1024)}, hive_partitioning = false)"
        )
        texts = [_without_returns(name) if file.may_quote_returns else name for name in names]
        return TextTable(
            file,
            rows,
            {name: _trimmed(names[place.at], file) for name, place in found.items()},
            undeclared_names(header.names, found),
            json_object(zip(header.names, texts, strict=True)),
            f"coalesce({', '.join(names)}) IS NULL" if len(names) > 1 else "false",
            header,
        )

    def stack(self, connection: DuckDBPyConnection, parts: Parts, target: Path) -> None:
        headers = [header_of(file.path, request) for file, request, _ in parts]
        names = dict.fromkeys(parts[0][2])
        for header in headers:
            names.update(dict.fromkeys(header.names))
        with target.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, list(names), delimiter=delimiter_of(target))
            writer.writeheader()
            for (file, _, cell), header in zip(parts, headers, strict=True):
                labels = {name: label_text(label) for name, label in cell.items()}
                for _, row in _rows_below(file.path, header):
                    if row:
                        writer.writerow({**dict(zip(header.names, row, strict=False)), **labels})

    def place_of(self, source: TextTable, row: int) -> str:
        """Return the line of a row, allowing for blank lines and for line breaks in quoted text."""
        assert source.header
        has_one_column = len(source.header.names) == 1
        lines = (
            line for line, fields in _rows_below(source.file.path, source.header) if fields or has_one_column
        )
        return f"line {next(islice(lines, row - 1, None))}"

    def refuse_malformed(self, path: Path, header: Header | None) -> None:
        if header is None:
            return
        refuse_open_quote(path, header)
        for line, row in _rows_below(path, header):
            if row and len(row) != len(header.names):
                advice = f"Look for a missing field, or a {header.delimiter!r} in text that is not quoted."
                if len(row) == len(header.names) + 1 and line == header.rows_above + 2:
                    advice += " If R wrote the rows' names first, use row.names = FALSE."
                raise FileFault(
                    f"line {line}: {plural(len(row), 'field')}, where the header has {len(header.names)}. "
                    + advice
                )


def header_of(path: Path, request: Request) -> Header:
    if request.columns is None:
        return guess_header(path)
    wanted = {name: name for name in request.sought if name not in request.optional}
    wanted.update({name: column.field or name for name, column in request.required().items()})
    return find_header(path, list(wanted.values()))


def _without_returns(column: str) -> str:
    """A line break within quotes is the same break, however the file's lines end."""
    return f"replace({column}, chr(13), '')"


def _trimmed(column: str, file: Tidy) -> str:
    """Return SQL for a field's text. Trimming is slow, so plain ASCII with no space at its ends skips it."""
    is_plain = f"strlen({column}) = length({column}) AND NOT (prefix({column}, ' ') OR suffix({column}, ' '))"
    text = column
    if file.may_quote_returns:
        is_plain += f" AND NOT contains({column}, chr(13))"
        text = _without_returns(column)
    return f"(CASE WHEN {is_plain} THEN {column} ELSE nullif(trim({text}), '') END)"


def _rows_below(path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    return islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)


def _with_first(text: str, lines: Iterable[str]) -> Iterator[str]:
    yield text
    yield from lines


def _scan(path: Path) -> tuple[bool, bool, bool]:
    """Return whether DuckDB can take a file's lines as they are, and whether it has returns and quotes.

    It cannot take lines of spaces, or mixed line endings, as when a header is written by hand above rows
    from `csv.writer`. Its strict mode refuses those, and its lenient mode drops rows without a word.
    """
    has_returns = has_quotes = has_bare_ending = has_spaces_only = False
    for block in blocks_of(path):
        has_quotes = has_quotes or b'"' in block
        if b"\r" in block:
            has_returns = True
            has_bare_ending |= not block.count(b"\r") == block.count(b"\n") == block.count(b"\r\n")
        else:
            has_bare_ending |= b"\n" in block
        if b" " in block and not has_spaces_only:
            has_spaces_only = bool(_SPACES_ONLY.search(b"\n" + block))
    is_even = not has_spaces_only and not (has_returns and has_bare_ending)
    return is_even, is_even and has_returns, has_quotes


def _refuse_total_row(path: Path, header: Header) -> None:
    """A spreadsheet's last row may add up or average the others. It would count as one more observation."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        last = file.read().rstrip(b"\r\n,;\t ").rpartition(b"\n")[2]
    fields = [field.strip(b'" :').lower() for field in last.split(header.delimiter.encode())]
    named = next((at for at, field in enumerate(fields) if field in _TOTALS), None)
    if named is None:
        return
    rows = [(line, row) for line, row in _rows_below(path, header) if any(row)]
    if len(rows) < 3:
        return
    *others, (line, totals) = rows
    for at, total in enumerate(totals):
        with suppress(ValueError, IndexError):
            parts = [float(row[at].replace(",", ".")) for _, row in others if row[at].strip()]
            stated, whole = float(total.replace(",", ".")), math.fsum(parts)
            if any(parts) and math.isclose(whole, stated, rel_tol=1e-4):
                raise FileFault(f"line {line}: this row is the total of the others. Remove it.")
            # An arm may be called `mean`, so the value must match to two decimals or more.
            decimals = min(9, max(2, len(total.replace(",", ".").partition(".")[2])))
            is_mean = len(set(parts)) > 1 and abs(whole / len(parts) - stated) < 0.51 * 10**-decimals
            if is_mean and not any(row[named] == totals[named] for _, row in others):
                raise FileFault(f"line {line}: this row is the mean of the others. Remove it.")


FORMAT = Csv()
