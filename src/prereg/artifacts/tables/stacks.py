"""A stack is the tables of a matrix's cells as one file, undeclared columns included, for later phases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column, Label
from prereg.artifacts.tables.files.compression import compress
from prereg.artifacts.tables.files.members import members_of
from prereg.artifacts.tables.files.names import compression_of, uncompressed_name
from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.artifacts.tables.formats import format_of
from prereg.artifacts.tables.formats.base import CellTable
from prereg.artifacts.tables.preparation import prepared_file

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
    members = []
    for path, labels in tables:
        members += members_of(path, path.name, declared, labels)
    writer = format_of(members[0].path)
    if writer.stacked_suffix:
        target = uncompressed_name(target).with_suffix(writer.stacked_suffix)
    uncompressed = uncompressed_name(target)
    with ExitStack() as open_files:
        cell_tables = []
        for path, _, labels in members:
            request = ReadRequest(declared, optional=labels)
            file = open_files.enter_context(prepared_file(path, request))
            cell_tables.append(CellTable(file, request, labels))
        writer.stack(connection, cell_tables, uncompressed)
    if compression_of(target):
        compress(uncompressed, target)
        uncompressed.unlink()
