"""SQL that gives a column's text its declared type, and that tells when the text is no such value.

Text must match a pattern before it is cast, because DuckDB's own casts are lenient: they round 0.6 to 1.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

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


class Conversion(NamedTuple):
    """A conversion has the SQL for a typed value, and for whether its text is at fault."""

    value: str
    fault: str


class TypedColumns(NamedTuple):
    """These are a table's conversions by column. A column that only the matrix gives has no fault."""

    table: TextTable
    """This is the table that the SQL here selects from. It converts each text once, for all who use it."""
    values: dict[str, str]
    faults: dict[str, str]
    may_have_decimal_commas: bool


def typed_columns(
    connection: DuckDBPyConnection,
    table: TextTable,
    columns: Mapping[str, Column],
    cell: Mapping[str, Label],
    *,
    with_whole_rows: bool = False,
) -> TypedColumns:
    """Return the SQL for each declared column. One that is in both file and `cell` must agree with `cell`.

    The `row_json` of the returned table is null, unless `with_whole_rows`.
    """
    values = {}
    faults = {}
    texts = {}
    selected = [f"{table.is_blank} AS is_blank", f"{table.row_name} AS row_name"]
    selected.append(f"{table.row_json if with_whole_rows else 'NULL'} AS row_json")
    comma_columns = decimal_comma_columns(connection, table, columns)
    has_commas = bool(comma_columns)
    for number, (name, column) in enumerate(columns.items()):
        if source := table.fields.get(name):
            typed = _value(source, column.type, name in comma_columns, is_trimmed=table.is_trimmed)
            text = texts[name] = f"text_{number}"
            value = values[name] = f"value_{number}"
            selected += [f"{source} AS {text}", f"{typed} AS {value}"]
            faults[name] = _fault(text, value, column.type)
            if _may_group_by_points(table, column.type, has_decimal_commas=has_commas):
                faults[name] += f" OR regexp_full_match({text}, '{thousands_pattern('.')}')"
        if name in cell:
            if source:
                faults[name] = f"{values[name]} IS DISTINCT FROM {literal(cell[name])}"
            values[name] = f"{literal(cell[name])}::{SQL_TYPES[column.type]}"
    sql = f"(SELECT {', '.join(selected)} FROM {table.sql})"
    named = replace(
        table, sql=sql, fields=texts, is_blank="is_blank", row_name="row_name", row_json="row_json"
    )
    return TypedColumns(named, values, faults, has_commas or _has_semicolons(table))


def convert(text: str, kind: ColumnType, *, decimal_commas: bool = False) -> Conversion:
    """Return the conversion of one column, given the SQL for its text."""
    value = _value(text, kind, decimal_commas, is_trimmed=False)
    return Conversion(value, _fault(text, value, kind))


def _value(text: str, kind: ColumnType, has_decimal_commas: bool, *, is_trimmed: bool) -> str:
    """Return the SQL for a text's typed value. It is null if the text is missing or at fault."""
    if kind == "text":
        # Labels that look the same must be the same, or one unit would count as two.
        label = f"trim(nfc_normalize(replace({text}, chr(160), ' ')))"
        if is_trimmed:  # Nothing is then left to do to ASCII.
            label = f"CASE WHEN strlen({text}) = length({text}) THEN {text} ELSE {label} END"
        return f"nullif({label}, '')"
    if kind == "boolean":
        word = f"lower(trim({text}))"
        return f"CASE WHEN {word} IN {TRUE_WORDS} THEN true WHEN {word} IN {FALSE_WORDS} THEN false END"
    with_points = f"translate({text}, ',.', '.,')" if has_decimal_commas else text
    trimmed = with_points if is_trimmed else f"trim({with_points})"
    is_number = f"regexp_full_match({trimmed}, '{_PATTERNS[kind]}')"
    return f"CASE WHEN {is_number} THEN try_cast({with_points} AS {SQL_TYPES[kind]}) END"


def _fault(text: str, value: str, kind: ColumnType) -> str:
    if kind == "text":
        return "false"
    return f"({value}) IS NULL AND lower(trim({text})) NOT IN {MISSING_WORDS}"


def with_infinities(number: str) -> str:
    """Return SQL that reads the largest double or 32-bit float as the infinity that it stands in for.

    MLflow stores infinity in this way, and so does numpy's `nan_to_num`. Files round it in their own ways.
    """
    is_largest = f"abs({number}) >= 1.79e308 OR abs({number}) BETWEEN 3.4028e38 AND 3.4029e38"
    return f"CASE WHEN {is_largest} THEN sign({number}) * 'inf'::DOUBLE ELSE {number} END"


def thousands_pattern(marks: str) -> str:
    """Return a pattern for a number whose thousands could be separated by one of these marks."""
    decimal_mark = "," if marks == "." else "."
    return rf"[+-]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([{decimal_mark}]\d*)?"


def decimal_comma_columns(
    connection: DuckDBPyConnection, table: TextTable, columns: Mapping[str, Column]
) -> set[str]:
    """Return the number columns in which a value, such as 0,5, rules out that commas separate thousands."""
    if not table.header or table.header.delimiter == ",":
        return set()
    open_tests = {}
    for name, text in table.fields.items():
        if columns[name].type == "number":
            open_tests[name] = _has_decimal_comma(text)
    comma_columns = set()
    # Each query stops at the first row that settles a column, so a file is read to its end once at most.
    while open_tests:
        tests = open_tests.values()
        query = f"SELECT {', '.join(tests)} FROM {table.sql} WHERE {' OR '.join(tests)} LIMIT 1"
        rows = connection.execute(query).fetchall()
        if not rows:
            break
        for name, has_comma in zip(list(open_tests), rows[0], strict=True):
            if has_comma:
                comma_columns.add(name)
                del open_tests[name]
    return comma_columns


def _has_decimal_comma(text: str) -> str:
    return (
        f"CASE WHEN {text} LIKE '%,%' THEN regexp_full_match({text}, '{_DECIMAL_COMMA}') "
        f"AND NOT regexp_full_match({text}, '{thousands_pattern(',')}') END"
    )


def _may_group_by_points(table: TextTable, kind: ColumnType, *, has_decimal_commas: bool) -> bool:
    """Return whether 1.200 could be twelve hundred, as it is where the comma is the decimal mark."""
    if kind == "integer":
        # Semicolons between the fields hint at such a place, and whole numbers seldom have decimals.
        return has_decimal_commas or _has_semicolons(table)
    return kind == "number" and has_decimal_commas


def _has_semicolons(table: TextTable) -> bool:
    return table.header is not None and table.header.delimiter == ";"
