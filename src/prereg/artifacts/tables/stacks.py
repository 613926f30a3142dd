"""The tables of a matrix's cells as one file, undeclared columns included, for later phases to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column, Label
from prereg.artifacts.tables.files.compression import compress
from prereg.artifacts.tables.files.names import compression_of, uncompressed_name
from prereg.artifacts.tables.files.stages import Request
from prereg.artifacts.tables.formats import format_of
from prereg.artifacts.tables.preparation import tidied

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def write_stack(
    connection: DuckDBPyConnection,
    tables: Sequence[tuple[Path, Mapping[str, Label]]],
    declared: Mapping[str, Column],
    target: Path,
) -> None:
    """Write each cell's table, with the cell's labels, to `target`. Text is written in UTF-8.

    If prereg does not write the tables' format, the target gets the suffix of one that it does.
    """
    kind = format_of(tables[0][0])
    plain = uncompressed_name(target)
    if kind.stacked_suffix:
        target = plain = plain.with_suffix(kind.stacked_suffix)
    with ExitStack() as files:
        parts = []
        for path, cell in tables:
            request = Request(declared, cell)
            parts.append((files.enter_context(tidied(path, request)), request, cell))
        kind.stack(connection, parts, plain)
    if compression_of(target):
        compress(plain, target)
        plain.unlink()
