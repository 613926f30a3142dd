"""How many independent units an estimate will have, as far as that is known before launch.

Guarantees: every count is an upper bound, so a rule that it dooms is doomed.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Filter
from prereg.analyses.estimation.selection import aliases, rows_query
from prereg.artifacts.columns import Label
from prereg.artifacts.engine import literal
from prereg.registry.checks.file_tables import FileTables
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan

_PLAN = "the plan"


class GroupSize(NamedTuple):
    """The outermost units of one group of an estimate."""

    arms: tuple[int, ...]
    """The most units that each arm can have."""
    paired: bool | None
    """Whether the arms share their units, or None if only the data will tell."""
    known_from: str
    """Where the numbers come from, for messages: a file's name, or "the plan"."""
    most_n: float = math.inf
    """The most innermost units that the arms can have between them."""
    has_one_row_a_unit: bool = False
    """Whether each unit is known to have one row in each arm."""

    @property
    def smallest_arm(self) -> int:
        return min(self.arms)

    def is_paired(self, if_unknown: bool) -> bool:
        return if_unknown if self.paired is None else self.paired


def largest(sizes: list[GroupSize]) -> GroupSize:
    """Return the group whose smallest arm has the most units."""
    return max(sizes, key=lambda size: size.smallest_arm)


def sizes_of(plan: Plan, estimate: Estimate, tables: FileTables) -> list[GroupSize]:
    """Return a size for each group, or one that stands for them all, or none if the size is not known."""
    if estimate.parts:
        return _sizes_across_groups(plan, estimate)
    if estimate.versus:
        sizes = []
        for leaf in estimate.leaves():
            leaf_sizes = sizes_of(plan, leaf, tables)
            if not leaf_sizes:
                return []
            sizes += leaf_sizes
        return sizes
    if estimate.folds and len(estimate.cluster or ()) > 1:
        return []  # Its units are the pairs of a round and a fold, which neither column counts.
    phase = plan.phases[estimate.source]
    sizes = _sizes_in_file(phase, estimate, tables) or _sizes_as_planned(phase, estimate)
    if estimate.fixed_arm:  # That arm is paired with each of the other's runs.
        return [size._replace(arms=(max(size.arms),) * 2, paired=True) for size in sizes]
    if estimate.cluster and estimate.cluster[0] in estimate.unpaired:
        return [size._replace(paired=False) for size in sizes]
    return sizes


def _sizes_across_groups(plan: Plan, estimate: Estimate) -> list[GroupSize]:
    """The units of such an estimate are the groups of its parts."""
    groups: set[frozenset[tuple[str, Label]]] = set()
    for part in estimate.parts:
        listed = plan.groups(part)
        if not listed:
            return []
        groups.update(frozenset(group.items()) for group in listed)
    return [GroupSize((len(groups),), paired=False, known_from=_PLAN, most_n=len(groups))]


def planned_rows(phase: Phase, arm: Filter, by: list[str]) -> int | None:
    """Return the most rows that `expect` allows one arm of one group, or None if it sets no limit."""
    if phase.expect.rows_per_cell is None:
        return phase.expect.rows
    listed = phase.expect.cells or phase.listed_labels()
    cells = math.prod(_count_labels(listed, column, arm, by) for column in listed)
    return phase.expect.rows_per_cell * cells


def _count_labels(listed: Mapping[str, list[Label]], column: str, arm: Filter, by: list[str]) -> int:
    """Return how many of a column's listed labels one arm of one group can have."""
    if column in by:
        return 1
    if column not in arm:
        return len(listed[column])
    return sum(label in arm[column] for label in listed[column])


def _sizes_as_planned(phase: Phase, estimate: Estimate) -> list[GroupSize]:
    """Return one size for all groups. An arm has no more units than rows, nor than the plan lists."""
    listed = phase.listed_labels()
    unit = estimate.cluster[0] if estimate.cluster else None
    rows = []
    units = []
    listed_units = math.inf
    for arm in estimate.arms():
        most_rows = planned_rows(phase, arm, estimate.by)
        rows.append(math.inf if most_rows is None else most_rows)
        if unit in listed:
            listed_units = _count_labels(listed, unit, arm, estimate.by)
        units.append(min(rows[-1], listed_units))
    if math.inf in units:
        return []

    paired = None
    if unit is None:
        paired = False
    elif units[0] == listed_units:
        # Arms that each have all of one list of units must share them.
        paired = True
    most_n = _most_innermost_units(phase, estimate, sum(rows))
    has_one_row_a_unit = unit is None or (paired is True and rows == units)
    return [GroupSize(tuple(map(int, units)), paired, _PLAN, most_n, has_one_row_a_unit)]


def _most_innermost_units(phase: Phase, estimate: Estimate, rows_of_arms: float) -> float:
    """Return a limit on an estimate's `n`, from its arms' rows, the table's rows and the listed units."""
    most = min(rows_of_arms, phase.expect.rows or math.inf)
    listed = phase.listed_labels()
    if not estimate.cluster or estimate.cluster[-1] not in listed:
        return most
    units_per_label = len(estimate.arms()) if _has_unpaired_innermost(estimate) else 1
    return min(most, len(listed[estimate.cluster[-1]]) * units_per_label)


def _has_unpaired_innermost(estimate: Estimate) -> bool:
    """Return whether a label of the innermost units means another unit in each arm."""
    return bool(estimate.cluster and estimate.cluster[-1] in estimate.unpaired)


def _sizes_in_file(phase: Phase, estimate: Estimate, tables: FileTables) -> list[GroupSize]:
    """Return each group's size in a `file` table that is already there."""
    sizes = []
    for rows, innermost_units, units, *arms in tables.query(estimate.source, partial(_count_query, estimate)):
        if min(arms) == 0:
            # An arm with no rows is missing evidence, which the run reports, and no fault of the design.
            return []
        sizes.append(
            GroupSize(
                arms=tuple(arms),
                paired=_pairing(arms, units),
                known_from=phase.source,
                most_n=innermost_units,
                has_one_row_a_unit=rows == sum(arms),
            )
        )
    return sizes


def _count_query(estimate: Estimate, table: str) -> str:
    """Return SQL for each group's rows, innermost units, outermost units, and outermost units in each arm."""
    unit_counts = [f"count(DISTINCT {unit})" for unit in aliases("u", estimate.cluster)] or ["count(*)"]
    outermost = unit_counts[0]
    innermost = unit_counts[-1]
    if _has_unpaired_innermost(estimate):
        arm_and_unit = [*aliases("c", estimate.compare), aliases("u", estimate.cluster)[-1]]
        innermost = f"count(DISTINCT row({', '.join(arm_and_unit)}))"
    fields = ["count(*)", innermost, outermost]
    for side in estimate.sides():
        labels = zip(aliases("c", estimate.compare), side, strict=True)
        is_in_arm = " AND ".join(f"{column} = {literal(label)}" for column, label in labels)
        fields.append(f"{outermost} FILTER ({is_in_arm or 'true'})")
    rows = rows_query(replace(estimate, columns=[]), table)
    groups = ", ".join(aliases("g", estimate.by)) or "()"
    return f"SELECT {', '.join(fields)} FROM ({rows}) WHERE placed GROUP BY {groups}"


def _pairing(units_by_arm: list[int], units_in_all: int) -> bool | None:
    """Return True if every arm has every unit, False if no two share one, and otherwise None."""
    if min(units_by_arm) == units_in_all:
        return True
    if sum(units_by_arm) == units_in_all:
        return False
    return None
