"""`registry/prereg.duckdb`: the ledger as tables. It is a copy, and is only ever replaced whole.

The file is held open for moments only, and replaced by renaming, so a notebook that has it open
neither blocks a run nor is disturbed by one.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from prereg.artifacts.engine import file_literal, literal
from prereg.artifacts.stamps import stamp
from prereg.ledger.disk import can_write, read_if_there, write_whole

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Rows = Mapping[str, Sequence[Mapping[str, object]]]

IGNORE = b"*.duckdb*\n"
TABLES = {
    "entries": "entry, kind, lineage, time TIMESTAMP, author, text, standing, hash",
    "runs": "entry, version, phase, cell, status, exit_code INTEGER, started TIMESTAMP, seconds DOUBLE, "
    "rows BIGINT, output, host, commit, reason, hash",
    "estimates": "entry, estimate, labels JSON, value DOUBLE, low DOUBLE, high DOUBLE, p DOUBLE, "
    "p_adjusted DOUBLE, n BIGINT, unit, design, note",
    "gates": "entry, current_entry, gate, verdict, registered, open BOOLEAN, standing, rule, working, record",
    "hypotheses": "entry, current_entry, hypothesis, outcome, registered, standing, claim",
    "deviations": "entry, made_in, kind, flagged BOOLEAN, time TIMESTAMP, reason, planned, done, "
    "affects VARCHAR[]",
}
"""Columns without a type are text."""


class Database:
    def __init__(self, root: Path, local: Path) -> None:
        self.path = root / "registry" / "prereg.duckdb"
        self._log = self.path.with_suffix(".duckdb.wal")
        self._built = local / "database"

    def _mark(self, heads: list[str]) -> bytes:
        written = stamp(self.path) if self.path.exists() else None
        return msgspec.json.encode([heads, written, self._log.exists()])

    def can_be_written(self) -> bool:
        return can_write(self.path.parent) and can_write(self._built.parent)

    def is_fresh(self, heads: list[str]) -> bool:
        """Whether it was built from this ledger, and nothing has written to it since."""
        return read_if_there(self._built) == self._mark(heads)

    def gate(self, connection: DuckDBPyConnection, entry: str, gate: str) -> tuple[str, str | None] | None:
        """A gate's verdict and the hash of its record. None unless exactly one row can be read."""
        import duckdb

        wanted = f"entry = {literal(entry)} AND gate = {literal(gate)}"
        try:
            with _attached(connection, self.path, "READ_ONLY"):
                rows = connection.execute(f"SELECT verdict, record FROM file.gates WHERE {wanted}").fetchall()
        except duckdb.Error:
            return None
        return (rows[0][0], rows[0][1]) if len(rows) == 1 else None

    def rebuild(self, connection: DuckDBPyConnection, rows: Rows, heads: list[str]) -> None:
        ignore = self.path.with_name(".gitignore")
        if not ignore.exists():
            write_whole(ignore, IGNORE, synced=False)
        draft = self.path.with_name(f".{os.getpid()}.duckdb")
        draft.unlink(missing_ok=True)
        try:
            with table_expressions(rows) as tables, _attached(connection, draft, "BLOCK_SIZE 16384"):
                creates = (f"CREATE TABLE file.{name} AS FROM {table}" for name, table in tables.items())
                connection.execute(f"BEGIN; {'; '.join(creates)}; COMMIT")
            self._log.unlink(missing_ok=True)  # the old file's, which DuckDB would apply to the new one
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        write_whole(self._built, self._mark(heads), synced=False)


@contextmanager
def table_expressions(rows: Rows) -> Iterator[dict[str, str]]:
    """A table expression for each table, good until the context ends."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="prereg-") as folder:
        files = {name: Path(folder, name) for name in TABLES}
        for name, file in files.items():
            file.write_bytes(msgspec.json.Encoder().encode_lines(rows[name]))
        yield {name: _read_json(file, TABLES[name]) for name, file in files.items()}


def _read_json(file: Path, columns: str) -> str:
    pairs = (column.partition(" ") for column in columns.split(", "))
    types = ", ".join(f"'{name}': '{kind or 'VARCHAR'}'" for name, _, kind in pairs)
    return (
        f"read_json({file_literal(file)}, format = 'newline_delimited', columns = {{{types}}}, "
        f"hive_partitioning = false, maximum_object_size = {max(file.stat().st_size, 1024)})"
    )


@contextmanager
def _attached(connection: DuckDBPyConnection, path: Path, options: str) -> Iterator[None]:
    connection.execute(f"ATTACH {literal(str(path))} AS file (TYPE duckdb, {options})")
    try:
        yield
    finally:
        connection.execute("DETACH file")
