"""Reading a pilot's table into arrays, with the same reader as a real table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prereg.analyses.estimate import Unknown
from prereg.analyses.estimation.row_counts import RowCounts
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import TypedLabels
from prereg.artifacts.engine import connect, identifier, parquet
from prereg.artifacts.tables.reading import read_table
from prereg.errors import UsageError
from prereg.power.sources.layout import RowLayout, SimulatedColumns
from prereg.power.sources.leaves import Leaves, label_columns, measured_columns
from prereg.power.sources.score_ranges import stated_ranges
from prereg.registry.format.phase import Phase
from prereg.words import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class PilotRows(NamedTuple):
    """The rows of a pilot that have no missing value, except as NaN where some statistic allows one."""

    file: str
    conditions: list[TypedLabels]
    layout: RowLayout
    columns: SimulatedColumns
    notes: list[str]
    """What the user should know about the rows that were left out."""


def read_pilot(phase: Phase, leaves: Leaves, units: Sequence[str], file: str) -> PilotRows:
    """Read the columns that the estimates need. Raise UsageError or TableError if the file will not do."""
    if not Path(file).exists():
        raise UsageError(f"There is no pilot file {file}.")
    labels = label_columns(leaves)
    measured = measured_columns(leaves)
    declared = {name: phase.columns[name] for name in (*labels, *units, *measured)}
    with TemporaryDirectory() as folder, connect() as connection:
        typed_copy = Path(folder, "pilot.parquet")
        read_table(connection, Path(file), file, declared, {}, into=typed_copy)
        all_rows = parquet([typed_copy])
        numbers = {name: _as_number(name, phase.types()[name]) for name in measured}
        required = [numbers[name] for name in measured if name not in _optional_columns(leaves)]
        complete_rows = _complete_rows(all_rows, [*labels, *units], required)
        conditions = _read_conditions(connection, complete_rows, labels)
        if not conditions:
            raise UsageError(f"{file} has no complete row.")
        layout, columns = _read_arrays(connection, complete_rows, labels, units, numbers)
        notes = _notes_on_missing_rows(connection, leaves, all_rows, len(layout.condition), file)
    for name, (least, most) in stated_ranges(leaves).items():
        if (columns[name] < least).any() or (columns[name] > most).any():
            raise UsageError(f"{file}: {name} needs values from {least:g} to {most:g}, as the plan reads it.")
    return PilotRows(file, conditions, layout, columns, notes)


def _optional_columns(leaves: Leaves) -> set[str]:
    columns = set()
    for leaf in leaves.values():
        columns.update(statistic_of(leaf).optional_columns())
    return columns


def _as_number(column: str, column_type: str) -> str:
    """Return SQL for a column as numbers, with NaN for a missing one. Text, only matched, is hashed."""
    name = identifier(column)
    number = f"(hash({name}) >> 32)::DOUBLE" if column_type == "text" else f"{name}::DOUBLE"
    return f"if({name} IS NOT NULL AND isfinite({number}), {number}, 'NaN'::DOUBLE)"


def _complete_rows(table: str, labels: Sequence[str], numbers: Sequence[str]) -> str:
    """Return SQL for the rows that have every label, and every one of these numbers."""
    tests = [f"{identifier(name)} IS NOT NULL" for name in labels]
    tests += [f"isfinite({number})" for number in numbers]
    return f"(SELECT * FROM {table} WHERE {' AND '.join(tests) or 'true'})"


def _condition_key(labels: Sequence[str]) -> str:
    """Return SQL for the columns that make a condition. With none, a constant puts every row in one."""
    return ", ".join(map(identifier, labels)) or "NULL::INTEGER"


def _read_conditions(connection: DuckDBPyConnection, table: str, labels: Sequence[str]) -> list[TypedLabels]:
    rows = connection.execute(
        f"SELECT DISTINCT {_condition_key(labels)} FROM {table} ORDER BY ALL"
    ).fetchall()
    return [dict(zip(labels, row, strict=False)) for row in rows]


def _read_arrays(
    connection: DuckDBPyConnection,
    table: str,
    labels: Sequence[str],
    units: Sequence[str],
    measured: Mapping[str, str],
) -> tuple[RowLayout, SimulatedColumns]:
    """Return the rows sorted, so that the order of a file's lines does not change a simulation."""
    fields = [f"dense_rank() OVER (ORDER BY {_condition_key(labels)}) - 1 AS f_condition"]
    for index, name in enumerate(units):
        fields.append(f"dense_rank() OVER (ORDER BY {identifier(name)}) - 1 AS f_unit{index}")
    for index, number in enumerate(measured.values()):
        fields.append(f"{number} AS f_value{index}")
    arrays = connection.execute(f"SELECT {', '.join(fields)} FROM {table} ORDER BY ALL").fetchnumpy()
    unit_codes = {name: np.asarray(arrays[f"f_unit{index}"]) for index, name in enumerate(units)}
    columns = {name: np.asarray(arrays[f"f_value{index}"]) for index, name in enumerate(measured)}
    return RowLayout(np.asarray(arrays["f_condition"]), unit_codes), columns


def _notes_on_missing_rows(
    connection: DuckDBPyConnection, leaves: Leaves, table: str, complete_count: int, file: str
) -> list[str]:
    """Say how many rows were left out, and which estimates a real run with such rows would leave unknown."""
    [(total,)] = connection.execute(f"SELECT count(*) FROM {table}").fetchall()
    if total == complete_count:
        return []
    notes = [f"{file}: {plural(total - complete_count, 'row')} with a missing value left out."]
    for name, leaf in leaves.items():
        counts = RowCounts(connection, leaf, table)
        try:
            for group in counts.groups:
                if counts.missing(group):
                    counts.check(group)
        except Unknown as reason:
            notes.append(
                f"A real run with such rows would leave {name} unknown and its rules undecidable ({reason}). "
                "These figures assume that nothing is missing."
            )
    return notes
