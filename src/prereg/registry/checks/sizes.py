"""How many independent units an estimate will have, as far as that is known before launch.

Only labels are read from a table that is already there: never a score.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from prereg.analyses.spec import Estimate, Filter
from prereg.artifacts.columns import ColumnType, Label
from prereg.errors import TableError
from prereg.registry.plan import Phase, Plan
from prereg.registry.templates import fill


class Size(NamedTuple):
    """One group's outermost units."""

    arms: tuple[int, ...]
    """The most that each arm can have."""
    paired: bool | None
    """None if only the data will tell."""
    source: str
    most_n: float = math.inf
    """The most innermost units that the arms can have between them."""
    single: bool = False
    """Whether each unit is known to have one row an arm."""


def sizes_of(plan: Plan, estimate: Estimate, root: Path | None) -> list[Size]:
    """A size for each group, or one that stands for them all. Empty if the number is not known."""
    if estimate.parts:
        listed = [plan.groups(part) for part in estimate.parts]
        groups = {tuple(sorted(group.items())) for part in listed for group in part or ()}
        return [Size((len(groups),), False, "the plan", len(groups))] if all(listed) else []
    if estimate.versus:
        each = [sizes_of(plan, leaf, root) for leaf in estimate.leaves()]
        return [size for sizes in each for size in sizes] if all(each) else []
    phase = plan.phases[estimate.source]
    return (_counted(phase, estimate, root) if root else []) or _planned(phase, estimate)


def listed_labels(phase: Phase) -> dict[str, list[Label]]:
    matrix = {key: [phase.labels({key: text})[key] for text in texts] for key, texts in phase.matrix.items()}
    return {**matrix, **phase.expect.cells}


def planned_rows(phase: Phase, arm: Filter, by: list[str]) -> int | None:
    """The most rows that `expect` allows one arm of one group."""
    if phase.expect.rows_per_cell is None:
        return phase.expect.rows
    cells = phase.expect.cells or listed_labels(phase)
    return phase.expect.rows_per_cell * math.prod(_choices(cells, key, arm, by) for key in cells)


def _choices(listed: Mapping[str, list[Label]], column: str, arm: Filter, by: list[str]) -> int:
    return 1 if column in by else sum(label in arm.get(column, [label]) for label in listed[column])


def _planned(phase: Phase, estimate: Estimate) -> list[Size]:
    listed, unit = listed_labels(phase), (estimate.cluster or [""])[0]
    arms = []
    for arm in estimate.arms():
        labels = _choices(listed, unit, arm, estimate.by) if unit in listed else None
        if not (known := [n for n in (planned_rows(phase, arm, estimate.by), labels) if n is not None]):
            return []
        arms.append(min(known))
    # Arms that draw on one list of units can do no better than to share them all.
    paired = False if not unit else True if unit in listed and arms[0] == labels else None
    rows = [planned_rows(phase, arm, estimate.by) for arm in estimate.arms()]
    most_n = min(sum(math.inf if n is None else n for n in rows), phase.expect.rows or math.inf)
    if estimate.cluster and estimate.cluster[-1] in listed:
        most_n = min(most_n, len(listed[estimate.cluster[-1]]))
    return [Size(tuple(arms), paired, "the plan", most_n, not unit or (bool(paired) and rows == arms))]


def present_labels(phase: Phase, columns: list[str], root: Path) -> dict[str, list[Label]]:
    """The labels of these columns in a `file` table that is already there. Empty if it is not."""
    from prereg.artifacts.engine import identifier

    lists = ", ".join(
        f"list(DISTINCT {name}) FILTER ({name} IS NOT NULL)" for name in map(identifier, columns)
    )
    types = {name: phase.types()[name] for name in columns}
    rows = _ask(phase, root, types, lambda table: f"SELECT {lists} FROM {table}")
    return {name: sorted(labels or []) for row in rows for name, labels in zip(columns, row, strict=True)}


def files_of(phase: Phase, root: Path) -> list[tuple[Path, dict[str, Label]]]:
    """Each cell's file and labels, if the phase is a `file` and all are there."""
    if phase.kind != "file":
        return []
    files = [(root / fill(phase.source, cell), phase.labels(cell)) for cell in phase.cells().values()]
    return files if all(path.is_file() for path, _ in files) else []


def _counted(phase: Phase, estimate: Estimate, root: Path) -> list[Size]:
    if not files_of(phase, root):
        return []
    sizes = [
        Size(tuple(arms), _pairing(arms, total), phase.source, n, rows == sum(arms))
        for rows, n, total, *arms in _count(phase, estimate, root)
    ]
    # An arm with no rows is missing evidence, which the run reports, and no fault of the design.
    return sizes if all(min(size.arms) for size in sizes) else []


def _pairing(arms: list[int], total: int) -> bool | None:
    return True if min(arms) == total else False if sum(arms) == total else None


def _count(phase: Phase, estimate: Estimate, root: Path) -> list[tuple[int, ...]]:
    """For each group: its rows, its innermost units, its outermost units, and those of each arm."""
    from msgspec.structs import replace

    from prereg.analyses.selection import names, selected
    from prereg.artifacts.engine import literal

    unscored = replace(estimate, columns=[])
    columns = {name: kind for name, kind in phase.types().items() if name in unscored.columns_read()}
    if columns.keys() <= phase.matrix.keys():  # rows cannot be counted without some column of the file
        columns[estimate.columns[0]] = "text"
    counts = [f"count(DISTINCT {unit})" for unit in names("u", estimate.cluster)] or ["count(*)"]
    arms = [
        " AND ".join(f"c{index} = {literal(label)}" for index, label in enumerate(side)) or "true"
        for side in estimate.sides()
    ]
    fields = ["count(*)", counts[-1], counts[0], *(f"{counts[0]} FILTER ({arm})" for arm in arms)]
    groups = ", ".join(names("g", estimate.by)) or "()"
    return _ask(
        phase,
        root,
        columns,
        lambda table: (
            f"SELECT {', '.join(fields)} FROM ({selected(unscored, table)}) WHERE placed GROUP BY {groups}"
        ),
    )


def _ask(
    phase: Phase, root: Path, columns: Mapping[str, ColumnType], query: Callable[[str], str]
) -> list[Any]:
    from tempfile import TemporaryDirectory

    from prereg.artifacts.engine import connect, parquet
    from prereg.artifacts.tables import read_table

    files = files_of(phase, root)
    with TemporaryDirectory() as folder, connect() as connection:
        copies = [Path(folder, f"{index}.parquet") for index in range(len(files))]
        try:
            for (path, cell), copy in zip(files, copies, strict=True):
                read_table(connection, path, path.name, columns, cell, into=copy)
        except TableError:  # reported, with its line, when the whole table is checked
            return []
        return connection.execute(query(parquet(copies))).fetchall()
