"""Running a user's query over given tables, and over nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import SQL_TYPES, Column, ColumnType
from prereg.artifacts.engine import confine, connect, identifier, literal, reason, refuse_full_disk
from prereg.artifacts.tables.files.names import delimiter_of
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.queries.finite import finite_query
from prereg.errors import TableError
from prereg.words import listing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_WRITE_OPTIONS = {"parquet": "FORMAT parquet", "jsonl": "FORMAT json", "json": "FORMAT json, ARRAY true"}


@contextmanager
def confined_connection(
    tables: Mapping[str, str], writable: tuple[str, ...] = ()
) -> Iterator[DuckDBPyConnection]:
    """A connection that holds `tables`, each given as a table expression. Raises TableError."""
    import duckdb

    with connect() as connection:
        try:
            for name, expression in tables.items():
                connection.execute(f"CREATE TABLE {identifier(name)} AS FROM {expression}")
            confine(connection, writable)
            yield connection
        except duckdb.PermissionException:
            raise TableError(
                f"a query cannot read or write files. Its tables are: {listing(tables, 20) or 'none'}."
            ) from None
        except duckdb.CatalogException as error:
            cause = (
                reason(error).split(" Did you mean")[0] if "Table with name" in str(error) else reason(error)
            )
            raise TableError(f"{cause} The query's tables are: {listing(tables, 20) or 'none'}.") from None
        except duckdb.Error as error:
            refuse_full_disk(error)
            raise TableError(reason(error)) from None


def require_one_select(connection: DuckDBPyConnection, query: str) -> str:
    import duckdb

    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise TableError("the query must be a single SELECT.")
    return query


def columns_of_query(query: str, tables: Mapping[str, Mapping[str, Column]]) -> dict[str, Column]:
    """What a query would give. A column keeps its unit if a table has one of that name."""
    empty = {
        name: "(SELECT "
        + ", ".join(f"NULL::{SQL_TYPES[column.type]} AS {identifier(key)}" for key, column in columns.items())
        + " LIMIT 0)"
        for name, columns in tables.items()
    }
    units = {key: column.unit for columns in tables.values() for key, column in columns.items()}
    with confined_connection(empty) as connection:
        result = connection.sql(require_one_select(connection, query))
        names, kinds = result.columns, [kind.id for kind in result.types]
        # A query that cannot be rewritten is refused now, and not when its turn comes.
        connection.sql(finite_query(connection, query, ()))
    if len({name.lower() for name in names}) < len(names):
        raise TableError("the query gives two columns of one name. Rename one with AS.")
    return {
        name: Column(_column_type(kind), units.get(name)) for name, kind in zip(names, kinds, strict=True)
    }


def _column_type(kind: str) -> ColumnType:
    if kind.endswith(("int", "integer")):
        return "integer"
    return "number" if kind in ("double", "float", "decimal") else "boolean" if kind == "boolean" else "text"


def write_query(query: str, tables: Mapping[str, str], target: Path) -> None:
    options = _WRITE_OPTIONS.get(
        table_format(target) or "", f"FORMAT csv, DELIMITER '{delimiter_of(target)}'"
    )
    with confined_connection(tables, (str(target),)) as connection:
        finite = finite_query(connection, require_one_select(connection, query), tables)
        connection.sql(finite).create_view("prereg result")
        connection.execute(
            f'COPY (FROM "prereg result") TO {literal(str(target))} ({options}, USE_TMP_FILE false)'
        )
