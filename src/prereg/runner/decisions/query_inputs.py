"""Which columns of the measured tables an estimate rests on, when queries lie between."""

from collections.abc import Iterable

from prereg.registry.checks.query_columns import TableColumn, trace_phase
from prereg.registry.format.plan import Plan


def columns_used(plan: Plan, name: str, columns: Iterable[str]) -> set[TableColumn]:
    """Return what these columns of a phase are computed from, or have their rows picked by.

    Each query is followed back to the phases that it reads. The labels of cells are left out.
    """
    phase = plan.phases[name]
    own_columns = [column for column in columns if column not in phase.matrix]
    if phase.kind != "sql":
        return {TableColumn(name, column) for column in own_columns}

    query = trace_phase(plan, name)
    by_source: dict[str, list[str]] = {}
    for source, column in query.filters.union(*map(query.inputs_of, own_columns)):
        by_source.setdefault(source, []).append(column)
    used: set[TableColumn] = set()
    for source, inputs in by_source.items():
        used |= columns_used(plan, source, inputs)
    return used


def measured_alone(plan: Plan, name: str) -> set[str]:
    """Return the columns of a phase that some estimate rests on alone. So they are scores, and no labels."""
    columns = set()
    for estimate in plan.estimates.values():
        for leaf in estimate.leaves():
            used = columns_used(plan, leaf.source, leaf.columns)
            if len(used) == 1:
                columns |= {column for source, column in used if source == name}
    return columns
