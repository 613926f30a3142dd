"""Which columns of the measured tables an estimate rests on, when queries lie between."""

from collections.abc import Iterable

from prereg.analyses.estimate import Estimate
from prereg.registry.checks.query_columns import TableColumn, trace_phase
from prereg.registry.format.graph import Graph
from prereg.registry.format.plan import Plan

_ANSWER_TYPES = ("text", "integer")


def columns_used(
    plan: Plan, name: str, columns: Iterable[str], *, with_filters: bool = True
) -> set[TableColumn]:
    """Return what these columns of a phase are computed from, or have their rows picked by.

    Each query is followed back to the phases that it reads. The labels of cells are left out.
    """
    phase = plan.phases[name]
    own_columns = [column for column in columns if column not in phase.matrix]
    if phase.kind != "sql":
        return {TableColumn(name, column) for column in own_columns}

    query = trace_phase(plan, name)
    by_source: dict[str, list[str]] = {}
    filters = query.filters if with_filters else set()
    for source, column in filters.union(*map(query.inputs_of, own_columns)):
        by_source.setdefault(source, []).append(column)
    used: set[TableColumn] = set()
    for source, inputs in by_source.items():
        used |= columns_used(plan, source, inputs, with_filters=with_filters)
    return used


def measured_alone(graph: Graph, name: str) -> set[str]:
    """Return the columns of a phase that some estimate rests on alone. So they are scores, and no labels.

    An estimate that no rule reads may only give the balance of labels that a rule marks answers against.
    """
    plan = graph.plan
    claimed = {estimate for node in graph.claimed for estimate in graph.estimates_read(node)}
    alone: set[TableColumn] = set()
    in_claims: set[TableColumn] = set()
    alone_in_claims: set[TableColumn] = set()
    for estimate_name, estimate in plan.estimates.items():
        for leaf in estimate.leaves():
            only_column = _only_column(plan, leaf)
            alone |= only_column
            if estimate_name in claimed:
                alone_in_claims |= only_column
                in_claims |= columns_used(plan, leaf.source, leaf.columns)
    return {column for table, column in alone_in_claims | (alone - in_claims) if table == name}


def _only_column(plan: Plan, leaf: Estimate) -> set[TableColumn]:
    """Return the column that a leaf is computed from, if it is one and no answers pick its rows."""
    values = columns_used(plan, leaf.source, leaf.columns, with_filters=False)
    filters = columns_used(plan, leaf.source, leaf.columns) - values
    has_answers = any(plan.phases[table].columns[column].type in _ANSWER_TYPES for table, column in filters)
    return values if len(values) == 1 and not has_answers else set()
