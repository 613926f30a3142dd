"""The ledger's record of a stored table. Reading a ledger imports this module, so it imports no reader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.artifacts.columns import Column, ColumnType, Layout
from prereg.artifacts.engine import identifier, parquet
from prereg.artifacts.tables.whole_numbers import with_one_spelling

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class RowDigest(Struct, frozen=True):
    """A row digest knows a user's table in any format. `row_digests` makes it."""

    count: int
    sha256: str


class Table(Struct, frozen=True, gc=False, omit_defaults=True):
    """A table is the declared columns of one cell's file, as they were read and stored."""

    file: str
    """This is the name, in the store, of a Parquet file with the declared columns."""
    columns: dict[str, ColumnType]
    rows: int
    digest: str
    """This is the same for the same rows in any order, whatever wrote the file."""
    fields: dict[str, str] = {}
    """These say where each column came from that the file does not have under its own name."""
    layout: Layout | None = None
    found_at: str | None = None
    """This is where the rows were, in a JSON document or a workbook."""
    pointed: list[str] = []
    """These columns had labels such as `7.0`, which another cell's table may spell as `7`."""

    def holds(self, name: str, column: Column | None) -> bool:
        """Return whether a column was read as it is declared. One that is not declared was not."""
        if column is None or name not in self.columns:
            return False
        as_read = Column(self.columns[name], field=self.fields.get(name), layout=self.layout)
        return column.reads_as(as_read)


def fingerprint(
    connection: DuckDBPyConnection, path: Path | str, columns: Mapping[str, ColumnType]
) -> tuple[int, str]:
    """Return the count of a stored table's rows, and its digest: the sum of their MD5s, modulo 2**128."""
    rows, digest, _ = survey(connection, path, columns, {})
    return rows, digest


def survey(
    connection: DuckDBPyConnection,
    path: Path | str,
    columns: Mapping[str, ColumnType],
    tests: Mapping[str, str],
) -> tuple[int, str, list[str]]:
    """Return a table's `fingerprint` and, from the same pass, the names of the SQL tests that a row meets."""
    values = ", ".join(identifier(name) for name in sorted(columns))
    by_row = [f"md5_number(json_array({values})::VARCHAR) AS h"]
    # The halves of each hash are summed apart, because a sum of whole hashes would overflow.
    totals = ["count(*)", "sum((h >> 64)::UBIGINT)", "sum((h & 18446744073709551615)::UBIGINT)"]
    for number, test in enumerate(tests.values()):
        by_row.append(f"{test} AS t{number}")
        totals.append(f"bool_or(t{number})")
    query = f"SELECT {', '.join(totals)} FROM (SELECT {', '.join(by_row)} FROM {parquet([path])})"
    [(rows, high_sum, low_sum, *answers)] = connection.execute(query).fetchall()
    total = (high_sum << 64) + low_sum if rows else 0
    return rows, f"{total % 2**128:032x}", list(compress(tests, answers))


def stacked_tables(paths: Sequence[str], tables: Sequence[Table]) -> str:
    """Return a table expression for the stored tables of several cells, given the path of each."""
    pointed: set[str] = set()
    if len(tables) > 1:  # A single table was given one spelling when it was stored.
        for table in tables:
            pointed.update(table.pointed)
    return with_one_spelling(parquet(paths), sorted(pointed))
