"""Counts of the kinds of value in each column of a table, from which a draft guesses its types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.columns import Column
from prereg.artifacts.tables.files.stages import TextTable
from prereg.artifacts.tables.values import convert, decimal_comma_columns

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_FIELDS_AT_ONCE = 20
"""This bounds the memory that one query takes, since DuckDB holds all of its fields' texts at once."""
_FORMATTED_NUMBER = r"[+-]?([$€£]\pZ?[\d.,]+|[\d.,]+\pZ?[%€]|\d{1,3}([,\pZ]\d{3})+([.,]\d+)?)"
"""A value such as $5, 12% or 1,000 is refused as a number, but it is no label either."""


class ValueCounts(NamedTuple):
    """These describe the texts of one column. `_aggregates` defines each."""

    filled: int
    distinct: int
    rarest: int
    longest: int
    zero_padded: int
    unlike_versions: int
    numbers: int
    formatted_numbers: int
    distinct_numbers: int
    not_booleans: int
    not_integers: int
    not_numbers: int
    lowest: float
    highest: float


def count_values(
    connection: DuckDBPyConnection, table: TextTable, columns: Mapping[str, Column]
) -> dict[str, ValueCounts]:
    """Return the counts of each declared column. A table with no rows has none."""
    comma_columns = decimal_comma_columns(connection, table, columns)
    counts = {}
    for decimal_commas in (False, True):
        names = [name for name in table.fields if (name in comma_columns) == decimal_commas]
        for start in range(0, len(names), _FIELDS_AT_ONCE):
            batch = names[start : start + _FIELDS_AT_ONCE]
            query = _counting_query(table, batch, decimal_commas=decimal_commas)
            for position, *row in connection.execute(query).fetchall():
                counts[batch[position]] = ValueCounts(*row)
    return counts


def _counting_query(table: TextTable, names: list[str], *, decimal_commas: bool) -> str:
    """Return a query with a row for each column: its position in `names`, and then its counts."""
    texts = ", ".join(table.fields[name] for name in names)
    values = (
        f"SELECT unnest(range({len(names)})) AS place, unnest([{texts}]) AS text "
        f"FROM {table.sql} WHERE NOT ({table.is_blank})"
    )
    # Labels recur, so each distinct text is looked at once.
    distinct = f"SELECT place, text, count(*) AS n FROM ({values}) GROUP BY ALL"
    aggregates = _aggregates(decimal_commas=decimal_commas)
    counts = ", ".join(f"coalesce({aggregates[name]}, 0)" for name in ValueCounts._fields)
    return f"SELECT place, {counts} FROM ({distinct}) GROUP BY place"


def _aggregates(*, decimal_commas: bool) -> dict[str, str]:
    """Return the SQL for each of `ValueCounts`, over rows that each hold a `text` and its count `n`."""
    label = convert("text", "text").value
    number, is_no_number = convert("text", "number", decimal_commas=decimal_commas)
    is_formatted = f"{number} IS NULL AND regexp_full_match(text, '{_FORMATTED_NUMBER}')"
    return {
        "filled": _rows_where(f"{label} IS NOT NULL"),
        "distinct": f"count(DISTINCT CASE WHEN text != '' THEN hash({label}) END)",
        "rarest": f"min(if({label} IS NOT NULL, n, NULL))",
        "longest": "max(length(text))",
        "zero_padded": r"count_if(regexp_full_match(text, '0\d+'))",
        "unlike_versions": r"count_if(NOT regexp_full_match(text, '[1-9]\d*\.\d+'))",
        "numbers": _rows_where(f"{number} IS NOT NULL"),
        "formatted_numbers": _rows_where(is_formatted),
        "distinct_numbers": f"count(DISTINCT {number})",
        "not_booleans": _rows_where(convert("text", "boolean").fault),
        "not_integers": _rows_where(convert("text", "integer").fault),
        "not_numbers": _rows_where(is_no_number),
        "lowest": f"min({number})",
        "highest": f"max({number})",
    }


def _rows_where(condition: str) -> str:
    return f"sum(if({condition}, n, 0))"
