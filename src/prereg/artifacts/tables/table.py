"""Reading a table by its declared columns, and storing those columns as Parquet.

Guarantees: every row is kept, and every value is read as its declared type or refused with its line.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.artifacts.columns import Column, ColumnType, Layout
from prereg.artifacts.engine import identifier, parquet
from prereg.artifacts.tables.whole_numbers import with_one_spelling

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Table(Struct, frozen=True, gc=False, omit_defaults=True):
    file: str
    """The name in the store of a Parquet file with the declared columns."""
    columns: dict[str, ColumnType]
    rows: int
    digest: str
    """The same for the same rows in any order, whatever wrote the file."""
    fields: dict[str, str] = {}
    """Where those columns came from that the file does not have under their own names."""
    layout: Layout | None = None
    found_at: str | None = None
    """Where its rows were, in a JSON document or a workbook."""
    pointed: list[str] = []
    """The columns with labels such as `7.0`, which another cell's table may spell as `7`."""

    def holds(self, name: str, column: Column | None) -> bool:
        """Whether a column was read as it is declared."""
        if column is None or name not in self.columns:
            return column is None and name not in self.columns
        return column.reads_as(Column(self.columns[name], field=self.fields.get(name), layout=self.layout))


def fingerprint(
    connection: DuckDBPyConnection, path: Path | str, columns: Mapping[str, ColumnType]
) -> tuple[int, str]:
    """The count of rows, and the sum of their hashes."""
    fields = ", ".join(identifier(name) for name in sorted(columns))
    [(rows, high, low)] = connection.execute(
        "SELECT count(*), sum((h >> 64)::UBIGINT), sum((h & 18446744073709551615)::UBIGINT) "
        f"FROM (SELECT md5_number(json_array({fields})::VARCHAR) AS h FROM {parquet([path])})"
    ).fetchall()
    return rows, f"{(((high or 0) << 64) + (low or 0)) % 2**128:032x}"


def stacked_tables(paths: Sequence[str], tables: Sequence[Table]) -> str:
    """Return a table expression for the stored tables of several cells, given the path of each."""
    pointed = {name for table in tables for name in table.pointed} if len(tables) > 1 else set()
    return with_one_spelling(parquet(paths), sorted(pointed))
