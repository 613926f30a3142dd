"""A guess at what a plan meant by a column that its finished table lacks.

Whoever can read a whole table could pick the score that suits them. The guess is made before they look, so
taking it is no choice, and the audit counts it as a repair.
"""

from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path

from prereg.artifacts.columns import Column, Layout, layout_of
from prereg.artifacts.tables.files.members import members_of
from prereg.artifacts.tables.files.names import find_table
from prereg.artifacts.tables.lookup.fields import fields_by_column, fold
from prereg.artifacts.tables.profiles import profile_table
from prereg.artifacts.tables.reading import read_table
from prereg.errors import TableError
from prereg.runner.attempts.attempt import CellAttempt

_MOST_TRIED = 20


def guess_columns(attempt: CellAttempt, folder: Path) -> dict[str, str]:
    """Return, for each declared column that the table lacks, the one of its type with the nearest name."""
    phase = attempt.phase
    path = folder / find_table(folder, phase.table_of(attempt.cell))
    fields = _fields_in(attempt, path)
    declared = set(map(fold, fields_by_column(phase.columns).values()))
    spare = [field for field in fields if fold(field) not in declared]
    missing = {}
    for name, column in phase.columns.items():
        is_there = fold(column.field or name) in map(fold, fields)
        if not is_there and not _can_be_read(attempt, path, {name: column}, partial=True):
            missing[name] = column

    guesses = {}
    for name, column in missing.items():
        sought = (column.field or name).lower()
        spare.sort(key=lambda other: (-SequenceMatcher(None, sought, other.lower()).ratio(), other))
        for other in spare[:_MOST_TRIED]:
            if _can_be_read(attempt, path, {name: Column(column.type, field=other, layout=column.layout)}):
                guesses[name] = other
                spare.remove(other)
                break
    return guesses


def _fields_in(attempt: CellAttempt, path: Path) -> list[str]:
    """Return the columns that a draft would find in the table, or in the first of its many files."""
    phase = attempt.phase
    layout = layout_of(phase.columns) or Layout()
    try:
        first = members_of(path, "", phase.columns, {})[0]
        profile = profile_table(attempt.workspace.engine, first.path, "", layout, matters=lambda _: False)
    except TableError:
        return []
    return [column.field for column in profile.columns]


def _can_be_read(
    attempt: CellAttempt, path: Path, columns: Mapping[str, Column], *, partial: bool = False
) -> bool:
    labels = attempt.phase.labels(attempt.cell)
    try:
        read_table(attempt.workspace.engine, path, "", columns, labels, partial=partial)
    except TableError:
        return False
    return True
