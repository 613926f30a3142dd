"""Labels such as `7` and `7.0`, which are one id: pandas adds the point once a column has held a NaN.

A label like `7.0` is called pointed. It becomes `7` only beside a `7`, so labels that are spelled in one
way stay as the plan names them. In a file with decimal commas, `7,0` is pointed too.
"""

from collections.abc import Collection

from prereg.artifacts.engine import identifier

_POINTED = r"^(-?\d+)(\.0+|,0)$"


def pointed_tests(names: Collection[str], *, decimal_commas: bool) -> dict[str, str]:
    """Return, for each of some text columns, the SQL for whether a row has a label such as `7.0` there."""
    marks = ".," if decimal_commas else "."
    return {name: _is_pointed(identifier(name), marks) for name in names}


def with_one_spelling(table: str, names: Collection[str]) -> str:
    """Return a table expression in which these columns spell each whole number in one way."""
    if not names:
        return table
    replacements = []
    for column in map(identifier, names):
        bare = f"regexp_replace(own.{column}, '{_POINTED}', '\\1')"
        is_known = f"{bare} IN (SELECT {column} FROM {table})"
        replacements.append(f"CASE WHEN {is_known} THEN {bare} ELSE own.{column} END AS {column}")
    return f"(SELECT * REPLACE ({', '.join(replacements)}) FROM {table} AS own)"


def _is_pointed(column: str, marks: str) -> str:
    # `contains` spares most labels the slower pattern.
    has_mark = " OR ".join(f"contains({column}, '{mark}0')" for mark in marks)
    return f"CASE WHEN {has_mark} THEN regexp_matches({column}, '{_POINTED}') END"
