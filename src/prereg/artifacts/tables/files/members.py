"""The members of a table that is many files, such as `results/{subject}.csv`.

Each `{name}` in the path gives a column. Guarantee: no file is picked from several. Two files whose named
parts are the same are refused, so a pattern without names must match exactly one file.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from prereg.artifacts.columns import Column, Label, typed_label
from prereg.artifacts.tables.files.patterns import find_matches, is_pattern, named_parts
from prereg.errors import TableError


class Member(NamedTuple):
    """A member is one file of a table, or one folder that is read as a whole."""

    path: Path
    shown: str
    labels: dict[str, Label]
    """These are the columns that its cell and its path give."""


def members_of(
    path: Path, shown: str, columns: Mapping[str, Column], cell: Mapping[str, Label]
) -> list[Member]:
    """Return the members of the table at a path. A plain path is its only member. Raises TableError.

    The pattern starts below the last folder that exists, so braces in the study's own path mean nothing.
    """
    if path.exists():
        return [Member(path, shown, dict(cell))]
    folder = next(parent for parent in path.parents if parent.exists())
    pattern = str(path.relative_to(folder))
    if not is_pattern(pattern):
        return [Member(path, shown, dict(cell))]

    shown_folder = shown.removesuffix(pattern) if shown.endswith(pattern) else ""
    members: dict[tuple[Label, ...], Member] = {}
    for match in find_matches(folder, pattern):
        name = os.path.join(shown_folder, match.path)
        labels = _typed_parts(name, match.parts, columns)
        if labels and (folder / match.path).is_file() and not (folder / match.path).stat().st_size:
            raise TableError(f"{name} is empty. Have it written again, or move it away.")
        key = tuple(labels.values())
        if key in members:
            raise TableError(_describe_rivals(shown or pattern, members[key].shown, name))
        members[key] = Member(folder / match.path, name, {**cell, **labels})
    if not members:
        raise TableError(f"{shown or pattern} matches no file.")
    return list(members.values())


def _typed_parts(shown: str, parts: Mapping[str, str], columns: Mapping[str, Column]) -> dict[str, Label]:
    labels = {}
    for name, text in parts.items():
        kind = columns[name].type if name in columns else "text"
        try:
            labels[name] = typed_label(text, kind)
        except ValueError:
            raise TableError(
                f"{shown}: its path gives {name} as {text!r}, and {name} is declared as {kind}. "
                "Move the file away, or narrow the pattern."
            ) from None
    return labels


def _describe_rivals(pattern: str, first: str, second: str) -> str:
    names = " and ".join(named_parts(pattern))
    rule = f"one file for each {names}" if names else "exactly one file"
    return (
        f"{pattern} must match {rule}, and it matches both {first} and {second}. "
        "To read both, put a column's name in braces where their paths differ, as in {run}."
    )
