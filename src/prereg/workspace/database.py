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

from prereg.artifacts.engine import file_literal, identifier, literal
from prereg.artifacts.stamps import stamp
from prereg.ledger.disk import can_write, read_if_there, write_whole

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

RowsByTable = Mapping[str, Sequence[Mapping[str, object]]]
"""The rows of each table, by the table's name."""

IGNORE = b"*.duckdb*\n"
_BESIDE_A_STANDING = (
    "try INTEGER, tries INTEGER, attempts INTEGER, awaiting VARCHAR[], waivers VARCHAR[], looks VARCHAR[]"
)
TABLES = {
    "entries": "entry, kind, lineage, time TIMESTAMP, author, text, standing, hash",
    "runs": "entry, version, phase, cell, status, exit_code INTEGER, started TIMESTAMP, seconds DOUBLE, "
    "rows BIGINT, output, host, commit, reason, hash, reads JSON",
    "estimates": "entry, estimate, labels JSON, value DOUBLE, low DOUBLE, high DOUBLE, p DOUBLE, "
    "p_adjusted DOUBLE, n BIGINT, unit, design, note",
    "gates": "entry, current_entry, gate, verdict, registered, open BOOLEAN, standing, rule, working, "
    f"record, {_BESIDE_A_STANDING}",
    "hypotheses": "entry, current_entry, hypothesis, outcome, registered, standing, claim, "
    f"{_BESIDE_A_STANDING}",
    "deviations": "entry, made_in, kind, flagged BOOLEAN, time TIMESTAMP, reason, planned, done, "
    "affects VARCHAR[]",
    "revisions": "entry, decision, kind, name, text",
}
"""The columns of each table. Those without a type are text."""


class Database:
    """One study's database file. `local` is the study's folder for state on this machine."""

    def __init__(self, root: Path, local: Path) -> None:
        self.path = root / "registry" / "prereg.duckdb"
        self._write_ahead_log = self.path.with_suffix(".duckdb.wal")
        self._state_file = local / "database"
        """It holds `_state` as that was just after the last rebuild."""

    def _state(self, heads: list[str]) -> bytes:
        """Return bytes that change when the ledger grows, or when anything writes to the database."""
        file_stamp = stamp(self.path) if self.path.exists() else None
        return msgspec.json.encode([heads, file_stamp, self._write_ahead_log.exists(), TABLES])

    def can_be_written(self) -> bool:
        """Return whether this user may rebuild it."""
        return can_write(self.path.parent) and can_write(self._state_file.parent)

    def is_fresh(self, heads: list[str]) -> bool:
        """Return whether it was built from the ledger with these heads, and is untouched since."""
        return read_if_there(self._state_file) == self._state(heads)

    def gate(self, connection: DuckDBPyConnection, entry: str, gate: str) -> tuple[str, str | None] | None:
        """Return a gate's verdict and the hash of its record, or None unless exactly one row can be read."""
        import duckdb

        condition = f"entry = {literal(entry)} AND gate = {literal(gate)}"
        query = f"SELECT verdict, record FROM file.gates WHERE {condition}"
        try:
            with _attached(connection, self.path, "READ_ONLY"):
                rows = connection.execute(query).fetchall()
        except duckdb.Error:
            return None
        if len(rows) != 1:
            return None
        [(verdict, record)] = rows
        return verdict, record

    def rebuild(self, connection: DuckDBPyConnection, rows: RowsByTable, heads: list[str]) -> None:
        """Replace the file with one that holds these rows, which come from the ledger with these heads."""
        gitignore = self.path.with_name(".gitignore")
        if not gitignore.exists():
            write_whole(gitignore, IGNORE, synced=False)
        draft = self.path.with_name(f".{os.getpid()}.duckdb")
        draft.unlink(missing_ok=True)
        try:
            _write_tables(connection, draft, rows)
            # DuckDB would apply the old file's log to the new one.
            self._write_ahead_log.unlink(missing_ok=True)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        write_whole(self._state_file, self._state(heads), synced=False)


def _write_tables(connection: DuckDBPyConnection, path: Path, rows: RowsByTable) -> None:
    # The tables are small, and DuckDB's usual blocks would make the file many times larger.
    with table_expressions(rows) as expressions, _attached(connection, path, "BLOCK_SIZE 16384"):
        statements = []
        for name, source in expressions.items():
            if rows[name]:
                statements.append(f"CREATE TABLE file.{name} AS FROM {source}")
            else:  # Declaring an empty table takes half as long as reading one.
                columns = [f"{identifier(column)} {kind}" for column, kind in _types(TABLES[name]).items()]
                statements.append(f"CREATE TABLE file.{name} ({', '.join(columns)})")
        connection.execute(f"BEGIN; {'; '.join(statements)}; COMMIT")


@contextmanager
def table_expressions(rows: RowsByTable) -> Iterator[dict[str, str]]:
    """Yield SQL for the rows of each table. It reads temporary files, which end with the context."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="prereg-") as folder:
        expressions = {}
        for name, columns in TABLES.items():
            file = Path(folder, name)
            file.write_bytes(msgspec.json.Encoder().encode_lines(rows[name]))
            expressions[name] = _json_lines_expression(file, columns)
        yield expressions


def _types(columns: str) -> dict[str, str]:
    """Return the type of each column in a value of `TABLES`."""
    types = {}
    for column in columns.split(", "):
        name, _, column_type = column.partition(" ")
        types[name] = column_type or "VARCHAR"
    return types


def _json_lines_expression(file: Path, columns: str) -> str:
    types = [f"'{name}': '{kind}'" for name, kind in _types(columns).items()]
    longest_row = max(file.stat().st_size, 1024)
    return (
        f"read_json({file_literal(file)}, format = 'newline_delimited', columns = {{{', '.join(types)}}}, "
        f"hive_partitioning = false, maximum_object_size = {longest_row})"
    )


@contextmanager
def _attached(connection: DuckDBPyConnection, path: Path, options: str) -> Iterator[None]:
    """Open a database file under the name `file`, for as long as the context lasts."""
    connection.execute(f"ATTACH {literal(str(path))} AS file (TYPE duckdb, {options})")
    try:
        yield
    finally:
        connection.execute("DETACH file")
