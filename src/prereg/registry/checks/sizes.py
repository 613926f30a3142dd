"""How many independent units an estimate will have, as far as that is known before launch."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Filter
from prereg.analyses.estimation.selection import aliases, rows_query
from prereg.artifacts.columns import Label, typed_label
from prereg.artifacts.engine import literal
from prereg.registry.checks.files import Files
from prereg.registry.plan import Phase, Plan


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

    def is_paired(self, surely: bool) -> bool:
        """Arms that may or may not share their units count as sharing them, unless a bound must be sure."""
        return not surely if self.paired is None else self.paired


def largest(sizes: list[Size]) -> Size:
    """The group whose smallest arm has the most units."""
    return max(sizes, key=lambda size: min(size.arms))


def sizes_of(plan: Plan, estimate: Estimate, files: Files) -> list[Size]:
    """A size for each group, or one that stands for them all. Empty if the number is not known."""
    if estimate.parts:
        listed = [plan.groups(part) for part in estimate.parts]
        groups = {tuple(sorted(group.items())) for part in listed for group in part or ()}
        return [Size((len(groups),), False, "the plan", len(groups))] if all(listed) else []
    if estimate.versus:
        each = [sizes_of(plan, leaf, files) for leaf in estimate.leaves()]
        return [size for sizes in each for size in sizes] if all(each) else []
    phase = plan.phases[estimate.source]
    return _counted(phase, estimate, files) or _planned(phase, estimate)


def listed_labels(phase: Phase) -> dict[str, list[Label]]:
    kinds = {key: phase.types().get(key, "text") for key in phase.matrix}
    matrix = {key: [typed_label(text, kinds[key]) for text in texts] for key, texts in phase.matrix.items()}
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
    rows, arms = [planned_rows(phase, arm, estimate.by) for arm in estimate.arms()], []
    for arm, most_rows in zip(estimate.arms(), rows, strict=True):
        labels = _choices(listed, unit, arm, estimate.by) if unit in listed else None
        if not (known := [n for n in (most_rows, labels) if n is not None]):
            return []
        arms.append(min(known))
    # Arms that draw on one list of units can do no better than to share them all.
    paired = False if not unit else True if unit in listed and arms[0] == labels else None
    most_n = min(sum(math.inf if n is None else n for n in rows), phase.expect.rows or math.inf)
    if estimate.cluster and estimate.cluster[-1] in listed:
        most_n = min(most_n, len(listed[estimate.cluster[-1]]))
    return [Size(tuple(arms), paired, "the plan", most_n, not unit or (bool(paired) and rows == arms))]


def _counted(phase: Phase, estimate: Estimate, files: Files) -> list[Size]:
    """From a `file` table that is already there."""
    counts = [f"count(DISTINCT {unit})" for unit in aliases("u", estimate.cluster)] or ["count(*)"]
    outermost, innermost = counts[0], counts[-1]
    in_arms = [
        " AND ".join(f"c{index} = {literal(label)}" for index, label in enumerate(side)) or "true"
        for side in estimate.sides()
    ]
    fields = ", ".join(
        ["count(*)", innermost, outermost, *(f"{outermost} FILTER ({arm})" for arm in in_arms)]
    )
    groups = ", ".join(aliases("g", estimate.by)) or "()"

    def query(table: str) -> str:
        rows = rows_query(replace(estimate, columns=[]), table)
        return f"SELECT {fields} FROM ({rows}) WHERE placed GROUP BY {groups}"

    sizes = [
        Size(tuple(arms), _pairing(arms, total), phase.source, n, rows == sum(arms))
        for rows, n, total, *arms in files.ask(estimate.source, query)
    ]
    # An arm with no rows is missing evidence, which the run reports, and no fault of the design.
    return sizes if all(min(size.arms) for size in sizes) else []


def _pairing(arms: list[int], total: int) -> bool | None:
    return True if min(arms) == total else False if sum(arms) == total else None
