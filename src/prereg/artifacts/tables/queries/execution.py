"""Running a user's query over given tables, and over nothing else. Any failure raises TableError."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import SQL_TYPES, Column, ColumnType
from prereg.artifacts.engine import confine, connect, identifier, literal, refuse_full_disk, short_message
from prereg.artifacts.tables.files.names import delimiter_of
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.queries.finite import finite_query
from prereg.errors import TableError
from prereg.words import listing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COPY_OPTIONS = {"parquet": "FORMAT parquet", "jsonl": "FORMAT json", "json": "FORMAT json, ARRAY true"}


@contextmanager
def confined_connection(
    tables: Mapping[str, str], writable: tuple[str, ...] = ()
) -> Iterator[DuckDBPyConnection]:
    """Yield a connection that holds `tables`, each given as a table expression, and can reach no file."""
    import duckdb

    table_names = listing(tables, 20) or "none"
    with connect() as connection:
        try:
            for name, expression in tables.items():
                connection.execute(f"CREATE TABLE {identifier(name)} AS FROM {expression}")
            confine(connection, writable)
            yield connection
        except duckdb.PermissionException:
            raise TableError(f"a query cannot read or write files. Its tables are: {table_names}.") from None
        except duckdb.CatalogException as error:
            cause = short_message(error)
            if "Table with name" in cause:  # DuckDB would suggest one of its own system tables.
                cause = cause.partition(" Did you mean")[0]
            raise TableError(f"{cause} The query's tables are: {table_names}.") from None
        except duckdb.Error as error:
            refuse_full_disk(error)
            raise TableError(short_message(error)) from None


def require_one_select(connection: DuckDBPyConnection, query: str) -> str:
    """Return the query if it is a single SELECT, and otherwise raise TableError."""
    import duckdb

    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise TableError("the query must be a single SELECT.")
    return query


def columns_of_query(query: str, tables: Mapping[str, Mapping[str, Column]]) -> dict[str, Column]:
    """Return the columns that a query would give. One keeps its unit if a table has a column of that name."""
    empty_tables = {name: _empty_table(columns) for name, columns in tables.items()}
    with confined_connection(empty_tables) as connection:
        result = connection.sql(require_one_select(connection, query))
        names = result.columns
        types = [_column_type(sql_type.id) for sql_type in result.types]
        # A query that cannot be rewritten is refused now, and not when its turn comes.
        connection.sql(finite_query(connection, query, ()))
    if len(set(map(str.lower, names))) < len(names):
        raise TableError("the query gives two columns of one name. Rename one with AS.")
    units = {}
    for columns in tables.values():
        for name, column in columns.items():
            units[name] = column.unit
    return {name: Column(kind, units.get(name)) for name, kind in zip(names, types, strict=True)}


def write_query(query: str, tables: Mapping[str, str], target: Path) -> None:
    """Write a query's rows to `target`, in the format that its name says."""
    as_csv = f"FORMAT csv, DELIMITER '{delimiter_of(target)}'"
    options = _COPY_OPTIONS.get(table_format(target) or "", as_csv)
    with confined_connection(tables, writable=(str(target),)) as connection:
        finite = finite_query(connection, require_one_select(connection, query), tables)
        connection.sql(finite).create_view("prereg result")
        # A temporary file would be one that the connection may not write.
        connection.execute(
            f'COPY (FROM "prereg result") TO {literal(str(target))} ({options}, USE_TMP_FILE false)'
        )


def _empty_table(columns: Mapping[str, Column]) -> str:
    values = [f"NULL::{SQL_TYPES[column.type]} AS {identifier(name)}" for name, column in columns.items()]
    return f"(SELECT {', '.join(values)} LIMIT 0)"


def _column_type(sql_type: str) -> ColumnType:
    if sql_type.endswith(("int", "integer")):
        return "integer"
    if sql_type in ("double", "float", "decimal"):
        return "number"
    return "boolean" if sql_type == "boolean" else "text"
