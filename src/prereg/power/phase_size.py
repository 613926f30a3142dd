"""How many units a simulated phase has in each condition: as asked, or as planned, or as in the pilot."""

from __future__ import annotations

from collections.abc import Collection

from prereg.artifacts.columns import TypedLabels
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions
from prereg.power.sources.layout import TableSource
from prereg.power.sources.leaves import Leaves, label_columns
from prereg.power.sources.pilot import PilotSource
from prereg.registry.checks.sizes import planned_rows
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan


def choose_shape(
    plan: Plan, name: str, leaves: Leaves, source: TableSource, assumptions: Assumptions
) -> tuple[int, ...]:
    """Return the size of each level of units, outermost first. Raise UsageError if nothing gives one."""
    shape = []
    for level, unit in enumerate(source.units or ["rows"]):
        # The name of the phase, or no name at all, stands for the outermost level.
        keys = [unit, name, ""] if level == 0 else [unit]
        size = _asked_size(assumptions, keys) or _planned_size(plan.phases[name], leaves, source, unit)
        if not size and isinstance(source, PilotSource):
            size = source.shape[level]
        if not size:
            raise UsageError(
                f"The plan does not say how many {unit} units {name} has. Give --n {unit}=NUMBER."
            )
        shape.append(size)
    return tuple(shape)


def _asked_size(assumptions: Assumptions, keys: list[str]) -> int | None:
    for key in keys:
        if key in assumptions.n:
            return assumptions.n[key]
    return None


def _planned_size(phase: Phase, leaves: Leaves, source: TableSource, unit: str) -> int | None:
    """Return the size that the phase's matrix and `expect` imply, or None if they imply none."""
    listed = phase.listed_labels()
    if source.units and unit in listed:
        return len(listed[unit])
    other_units = [other for other in source.units if other != unit]
    rows = planned_rows(phase, {}, [*label_columns(leaves), *other_units])
    if rows is None or any(other not in listed for other in other_units):
        return None
    return rows // _rows_a_unit(phase, source, other_units)


def _rows_a_unit(phase: Phase, source: TableSource, other_units: list[str]) -> int:
    """Return how many of the planned rows one unit takes up.

    It has its rollouts under each label of each column that `rows_per_cell` does not count by.
    """
    listed = phase.listed_labels()
    counted_by: Collection[str] = ()
    if phase.expect.rows_per_cell:
        counted_by = phase.expect.cells or listed
    combinations = len({_labels_outside(condition, counted_by) for condition in source.conditions})
    for other in other_units:
        if other not in counted_by:
            combinations *= len(listed[other])
    return combinations * source.rollouts


def _labels_outside(condition: TypedLabels, columns: Collection[str]) -> tuple[object, ...]:
    return tuple(label for column, label in condition.items() if column not in columns)
