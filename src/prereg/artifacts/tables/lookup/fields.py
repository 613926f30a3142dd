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


class Place(NamedTuple):
    at: int
    """Which of the table's own names it is, or lies under."""
    below: list[str]


def written_as(columns: Mapping[str, Column]) -> dict[str, str]:
    """What the file calls each column."""
    return {name: column.field or name for name, column in columns.items()}


def steps_of(field: str) -> list[str]:
    r"""Dots separate the steps of a path, and `\.` is a dot within one."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", field)]


def field_of(steps: Iterable[str]) -> str:
    return ".".join(step.replace(".", "\\.") for step in steps)


def pointer(steps: Iterable[str]) -> str:
    """A JSON Pointer, as SQL."""
    return literal("".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps))


def locate(
    names: Sequence[str], columns: Mapping[str, Column], optional: Collection[str], line: int | None = None
) -> dict[str, Place]:
    """`line` is that of a CSV's header. A field is a path only where no name spells all of it."""
    flat, found = set(map(fold, names)), {}
    others = [name for name in names if name not in written_as(columns).values()]
    for name, column in columns.items():
        field = column.field or name
        top, *below = [field] if line or not column.field or fold(field) in flat else steps_of(field)
        if matched := match_columns(names, [top], [top], line):
            found[name] = Place(matched[top], below)
        elif name not in optional:
            why = f"from which the plan reads {name}" if column.field else "which the plan declares"
            choices = [other for other in others if other.strip()] or names
            raise fault_at(line, f"there is no column {top}, {why}. {suggestion(top, choices)}")
    return found


def undeclared_names(names: Sequence[str], found: Mapping[str, Place]) -> list[str]:
    """Return the table's other columns. One that is read from elsewhere hides the file's own of that name."""
    taken = {place.at for place in found.values() if not place.below}
    return [name for at, name in enumerate(names) if name.strip() and at not in taken and name not in found]


def refuse_absent(connection: DuckDBPyConnection, rows: str, top: str, value: str, below: list[str]) -> None:
    """A path that no row has is a slip, and not a column of missing values. `value` is `top` as JSON."""
    for depth in range(len(below), -1, -1):
        there = f"json_exists({value}, {pointer(below[:depth])})"
        if depth == 0 or connection.execute(f"SELECT 1 FROM {rows} WHERE {there} LIMIT 1").fetchall():
            break
    if depth < len(below):
        query = f"SELECT DISTINCT unnest(json_keys({value}, {pointer(below[:depth])})) FROM {rows} ORDER BY 1"
        keys = [field_of([key]) for (key,) in connection.execute(f"{query} LIMIT 1000").fetchall()]
        raise TableError(
            f"no row has {below[depth]} under {field_of([top, *below[:depth]])}. "
            + suggestion(below[depth], keys)
        )


def fault_at(line: int | None, message: str) -> TableError:
    return FileFault(f"line {line}: {message}") if line else TableError(message)


def match_columns(
    names: Sequence[str], declared: Collection[str], optional: Collection[str], line: int | None = None
) -> dict[str, int]:
    """Where each declared column is. Letter case and spaces matter only between two candidates."""
    found = {}
    for column in declared:
        matches = [at for at, name in enumerate(names) if name == column] or [
            at for at, name in enumerate(names) if fold(name) == fold(column)
        ]
        if len(matches) > 1:
            raise fault_at(line, f"the column {column} appears {len(matches)} times. Keep one.")
        if matches:
            found[column] = matches[0]
        elif column not in optional:
            others = [name for name in names if name.strip() and name not in declared] or names
            raise fault_at(
                line, f"there is no column {column}, which the plan declares. {suggestion(column, others)}"
            )
    return found


def fold(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())
