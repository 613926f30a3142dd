"""SQL that gives a column's text its declared type, and that tells when it has none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from prereg.artifacts.columns import FALSE_WORDS, SQL_TYPES, TRUE_WORDS, Column, ColumnType, Label
from prereg.artifacts.engine import literal
from prereg.artifacts.sources import Source

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none")
_PATTERNS = {
    "number": r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)",
    "integer": r"[+-]?\d+(\.0*)?",
}


def typed_columns(
    connection: DuckDBPyConnection,
    source: Source,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
) -> tuple[dict[str, str], dict[str, str]]:
    """SQL for each column's value, and for whether its text is at fault."""
    values, faults = {}, {}
    for name, column in columns.items():
        text, kind = source.fields.get(name), column.type
        if text is not None:
            values[name], faults[name] = _typed(
                text, kind, _has_decimal_commas(connection, source, text, kind)
            )
        if name in cell:
            if text is not None:
                faults[name] = f"({values[name]}) IS DISTINCT FROM {literal(cell[name])}"
            values[name] = f"{literal(cell[name])}::{SQL_TYPES[kind]}"
    return values, faults


def _typed(text: str, kind: ColumnType, decimal_commas: bool) -> tuple[str, str]:
    """SQL for a value, and for whether its text is at fault. DuckDB's own casts round 0.6 to 1."""
    if kind == "text":
        # Labels that look the same must be the same, or one unit would count as two.
        return f"nullif(trim(nfc_normalize(replace({text}, chr(160), ' '))), '')", "false"
    word = f"lower(trim({text}))"
    if kind == "boolean":
        value = f"CASE WHEN {word} IN {TRUE_WORDS} THEN true WHEN {word} IN {FALSE_WORDS} THEN false END"
    else:
        plain = f"translate({text}, ',.', '.,')" if decimal_commas else text
        value = f"CASE WHEN regexp_full_match(trim({plain}), '{_PATTERNS[kind]}') "
        value += f"THEN try_cast({plain} AS {SQL_TYPES[kind]}) END"
    return value, f"({value}) IS NULL AND {word} NOT IN {_MISSING}"


def _has_decimal_commas(connection: DuckDBPyConnection, source: Source, text: str, kind: ColumnType) -> bool:
    """Whether a value, such as 0,5, rules out that the column's commas separate thousands."""
    if kind != "number" or not source.header or source.header.delimiter == ",":
        return False
    proof = (
        f"{text} LIKE '%,%' AND NOT regexp_full_match({text}, '[+-]?[1-9]\\d{{0,2}}(,\\d{{3}})+(\\.\\d*)?')"
    )
    return bool(connection.execute(f"SELECT 1 FROM {source.sql} WHERE {proof} LIMIT 1").fetchall())
