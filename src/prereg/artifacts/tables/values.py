"""SQL that gives a column's text its declared type, and that tells when it has none."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress
from typing import TYPE_CHECKING

from prereg.artifacts.columns import (
    FALSE_WORDS,
    MISSING_WORDS,
    SQL_TYPES,
    TRUE_WORDS,
    Column,
    ColumnType,
    Label,
)
from prereg.artifacts.engine import literal
from prereg.artifacts.tables.files.stages import TextTable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PATTERNS = {
    "number": r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)",
    "integer": r"[+-]?\d+(\.0*)?",
}
_DECIMAL_COMMA = r"(?i)[+-]?[\d.]*,\d*(e[+-]?\d+)?"


def typed_columns(
    connection: DuckDBPyConnection,
    source: TextTable,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
) -> tuple[dict[str, str], dict[str, str]]:
    """SQL for each column's value, and for whether its text is at fault."""
    values, faults = {}, {}
    commas = decimal_comma_columns(connection, source, columns)
    for name, column in columns.items():
        text, kind = source.fields.get(name), column.type
        if text is not None:
            values[name], faults[name] = typed(text, kind, name in commas)
            if _may_group_by_points(source, kind, bool(commas)):
                faults[name] += f" OR regexp_full_match({text}, '{grouped('.')}')"
        if name in cell:
            if text is not None:
                faults[name] = f"({values[name]}) IS DISTINCT FROM {literal(cell[name])}"
            values[name] = f"{literal(cell[name])}::{SQL_TYPES[kind]}"
    return values, faults


def typed(text: str, kind: ColumnType, decimal_commas: bool) -> tuple[str, str]:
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
    return value, f"({value}) IS NULL AND {word} NOT IN {MISSING_WORDS}"


def with_infinities(number: str) -> str:
    """Return SQL that reads the largest double or 32-bit float as the infinity that it stands in for.

    MLflow stores infinity in this way, and so does numpy's `nan_to_num`. Files round it in their own ways.
    """
    is_largest = f"abs({number}) >= 1.79e308 OR abs({number}) BETWEEN 3.4028e38 AND 3.4029e38"
    return f"CASE WHEN {is_largest} THEN sign({number}) * 'inf'::DOUBLE ELSE {number} END"


def grouped(mark: str) -> str:
    """A pattern for a number whose thousands this mark could be separating."""
    other = "," if mark == "." else "."
    return rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?"


def decimal_comma_columns(
    connection: DuckDBPyConnection, source: TextTable, columns: Mapping[str, Column]
) -> set[str]:
    """Those in which a value, such as 0,5, rules out that commas separate thousands."""
    if not source.header or source.header.delimiter == ",":
        return set()
    proofs = {
        name: f"CASE WHEN {text} LIKE '%,%' THEN regexp_full_match({text}, '{_DECIMAL_COMMA}') "
        f"AND NOT regexp_full_match({text}, '{grouped(',')}') END"
        for name, text in source.fields.items()
        if columns[name].type == "number"
    }
    found: set[str] = set()
    # Each query stops at its first proof, so a file is read to its end once at most.
    while left := {name: proof for name, proof in proofs.items() if name not in found}:
        query = f"SELECT {', '.join(left.values())} FROM {source.sql} WHERE {' OR '.join(left.values())}"
        if not (rows := connection.execute(f"{query} LIMIT 1").fetchall()):
            break
        found.update(compress(left, rows[0]))
    return found


def _may_group_by_points(source: TextTable, kind: ColumnType, has_decimal_commas: bool) -> bool:
    """Where the comma is the decimal mark, 1.200 is twelve hundred. Semicolons hint at such a place."""
    if kind == "integer":
        return has_decimal_commas or bool(source.header and source.header.delimiter == ";")
    return kind == "number" and has_decimal_commas
