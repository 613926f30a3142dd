"""Where in a table each declared column is: under a name, or along a path into nested values."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from prereg.artifacts.columns import Column
from prereg.artifacts.engine import literal
from prereg.errors import FileFault, TableError
from prereg.words import suggestion

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Steps = list[str]
"""Steps are the keys that lead to a nested value."""


class FieldPlace(NamedTuple):
    """A column is at a position among the table's own names, or some steps below that."""

    position: int
    below: Steps


def fold(name: str) -> str:
    """Return a name without what people vary in headers: letter case, and spaces, hyphens or underscores."""
    return "_".join(name.casefold().replace("-", " ").split())


def fields_by_column(columns: Mapping[str, Column]) -> dict[str, str]:
    """Return what the file calls each column."""
    return {name: column.field or name for name, column in columns.items()}


def steps_of(field: str) -> Steps:
    r"""Split a field into steps. Dots separate them, and `\.` is a dot within one."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", field)]


def field_of(steps: Iterable[str]) -> str:
    """Join steps into a field, as a plan would write it."""
    return ".".join(step.replace(".", "\\.") for step in steps)


def json_pointer(steps: Iterable[str]) -> str:
    """Return steps as a JSON Pointer (RFC 6901), quoted for SQL."""
    return literal("".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps))


def find_name(names: Sequence[str], wanted: str, header_line: int | None = None) -> int | None:
    """Return the position of a name, or None if it is not there. Raises TableError if it is there twice.

    A name that is spelled exactly so wins over those that only fold to the same.
    """
    positions = [position for position, name in enumerate(names) if name == wanted]
    if not positions:
        positions = [position for position, name in enumerate(names) if fold(name) == fold(wanted)]
    if len(positions) > 1:
        raise _header_error(header_line, f"the column {wanted} appears {len(positions)} times. Keep one.")
    return positions[0] if positions else None


def key_spellings(shapes: Sequence[Sequence[str]], kept_apart: Collection[str] = ()) -> dict[str, list[str]]:
    """Return all the spellings of each key, such as `score` in some rows and `Score` in others.

    `shapes` has the keys of each kind of row. Keys that fold to the same stay different columns if a row
    has two of them, or if two of them are `kept_apart`.
    """
    keys_by_fold: dict[str, set[str]] = {}
    for keys in shapes:
        for key in keys:
            keys_by_fold.setdefault(fold(key), set()).add(key)
    spellings = {}
    for alike in keys_by_fold.values():
        are_different = len(alike) == 1 or _has_two_of(alike, [*shapes, kept_apart])
        for key in alike:
            spellings[key] = [key] if are_different else sorted(alike, reverse=True)  # Lower case first.
    return spellings


def _has_two_of(keys: set[str], collections: Iterable[Collection[str]]) -> bool:
    return any(len(keys.intersection(collection)) > 1 for collection in collections)


def locate_columns(
    names: Sequence[str],
    columns: Mapping[str, Column],
    optional: Collection[str],
    header_line: int | None = None,
) -> dict[str, FieldPlace]:
    """Return where each declared column is. Raises TableError if one is missing and not `optional`.

    `header_line` is given for delimited text, which has no nested values. Elsewhere a `field` is a path,
    unless one of the table's names spells all of it.
    """
    folded_names = set(map(fold, names))
    places = {}
    for name, column in columns.items():
        steps = [column.field or name]
        if column.field and not header_line and fold(column.field) not in folded_names:
            steps = steps_of(column.field)
        position = find_name(names, steps[0], header_line)
        if position is not None:
            places[name] = FieldPlace(position, steps[1:])
        elif name not in optional:
            raise _header_error(header_line, _missing_column_message(name, steps[0], names, columns))
    return places


def _missing_column_message(
    name: str, sought: str, names: Sequence[str], columns: Mapping[str, Column]
) -> str:
    why = f"from which the plan reads {name}" if columns[name].field else "which the plan declares"
    declared = set(fields_by_column(columns).values())
    undeclared = [other for other in names if other not in declared]
    choices = [other for other in undeclared if other.strip()]
    return f"there is no column {sought}, {why}. {suggestion(sought, choices or names)}"


def _header_error(line: int | None, message: str) -> TableError:
    return FileFault(f"line {line}: {message}") if line else TableError(message)


def undeclared_names(names: Sequence[str], places: Mapping[str, FieldPlace]) -> list[str]:
    """Return the table's other columns. One that is read from elsewhere hides the file's own of that name."""
    taken = {place.position for place in places.values() if not place.below}
    undeclared = []
    for position, name in enumerate(names):
        if name.strip() and position not in taken and name not in places:
            undeclared.append(name)
    return undeclared


def refuse_absent_path(
    connection: DuckDBPyConnection, rows: str, name: str, value: str, below: Steps
) -> None:
    """Raise TableError if no row has a path. It is a typing error, and not a column of missing values.

    The path leads from the table's column `name`, and `value` is the SQL for that column as JSON.
    """
    reached = list(below)
    while reached and not _any_row_has(connection, rows, value, reached):
        reached.pop()
    if reached == below:
        return
    missing = below[len(reached)]
    query = f"SELECT DISTINCT unnest(json_keys({value}, {json_pointer(reached)})) FROM {rows} ORDER BY 1"
    keys = [field_of([key]) for (key,) in connection.execute(f"{query} LIMIT 1000").fetchall()]
    raise TableError(f"no row has {missing} under {field_of([name, *reached])}. {suggestion(missing, keys)}")


def _any_row_has(connection: DuckDBPyConnection, rows: str, value: str, steps: Steps) -> bool:
    query = f"SELECT 1 FROM {rows} WHERE json_exists({value}, {json_pointer(steps)}) LIMIT 1"
    return bool(connection.execute(query).fetchall())
