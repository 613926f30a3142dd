"""A measure that was declared a cross-check can take a gate's pass away, and can never give one.

Guarantees: the mark is on the measured column for good, so no new name, amendment or adoption sheds it.
It follows the column through queries and phase types. What a command does with it cannot be seen.
"""

import ast
from collections.abc import Iterable
from itertools import product

from prereg.analyses.rules.syntax import names_under, parse
from prereg.registry.checks.query_columns import TableColumn, TracedQuery
from prereg.registry.format.graph import GATES
from prereg.registry.format.placeholders import PLACEHOLDER, fill_query
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document
from prereg.words import listing, suggestion

_Mark = frozenset[TableColumn]
"""An estimate that rests on all of these columns is a cross-check."""


def check_cross_checks(
    plan: Plan, earlier: Iterable[Plan], donors: Iterable[Plan], document: Document
) -> None:
    """Report to `document` each gate that a cross-check could make pass.

    `earlier` are this plan's own previous versions, and `donors` are the plans that it adopts phases from.
    """
    for name in set(plan.cross_checks) - plan.estimates.keys():
        document.problem(("cross_checks",), f"{name} is not an estimate. {suggestion(name, plan.estimates)}")
    cross_checks = _marked_estimates(plan, earlier, donors)
    for name, gate in plan.gates.items():
        rule = parse(gate.rule)
        used = cross_checks.intersection(names_under(rule))
        if used and not _has_binding_condition(rule, plan, cross_checks):
            document.problem(
                (GATES, name, "pass"),
                f"{listing(sorted(used))} is a cross-check, so it cannot make a gate pass. "
                "So is any estimate that is computed from a cross-check's column. "
                "Write the gate as `BINDING RULE and CROSS-CHECK`.",
            )


def _has_binding_condition(rule: ast.expr, plan: Plan, cross_checks: set[str]) -> bool:
    """Return whether the rule requires some condition that reads estimates, and no cross-check among them."""
    required = rule.values if isinstance(rule, ast.BoolOp) and isinstance(rule.op, ast.And) else [rule]
    for condition in required:
        estimates = plan.estimates.keys() & names_under(condition)
        if estimates and cross_checks.isdisjoint(estimates):
            return True
    return False


class _Measures:
    """The columns that a plan's estimates measure, and the columns of earlier phases behind those."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._queries: dict[str, TracedQuery] = {}

    def marks(self) -> set[_Mark]:
        """Return a mark for each column of a cross-check, and one for all that it was first computed from."""
        marks = set()
        for name in self._plan.estimates.keys() & self._plan.cross_checks:
            for column in self._measured(name):
                marks |= {frozenset([column]), self._origins(column)}
        return marks - {frozenset()}

    def behind(self, estimate: str) -> set[TableColumn]:
        """Return an estimate's columns, and every column that bears on their values or picks their rows."""
        found: set[TableColumn] = set()
        waiting = self._measured(estimate)
        while waiting:
            column = waiting.pop()
            if column not in found:
                found.add(column)
                waiting += self._inputs(column)
                if self._plan.phases[column.phase].kind == "sql":
                    waiting += self._query(column.phase).filters
        return found

    def _measured(self, estimate: str) -> list[TableColumn]:
        measured = []
        for leaf in self._plan.estimates[estimate].leaves():
            measured += [TableColumn(leaf.source, column) for column in leaf.columns]
        return measured

    def _origins(self, column: TableColumn) -> _Mark:
        inputs = self._inputs(column)
        if not inputs:
            return frozenset([column])
        return frozenset().union(*map(self._origins, inputs))

    def _inputs(self, column: TableColumn) -> frozenset[TableColumn]:
        """Return the columns from which a query computes this one, or the one that a phase type hands on."""
        phase = self._plan.phases[column.phase]
        if column.column in phase.matrix:
            return frozenset()
        if phase.kind == "sql":
            return self._query(column.phase).inputs_of(column.column)
        if phase.kind != "uses" or phase.elicits:
            return frozenset()
        tables = self._tables(phase.row_sources())
        return frozenset(TableColumn(name, column.column) for name in tables if column.column in tables[name])

    def _query(self, name: str) -> TracedQuery:
        if name not in self._queries:
            phase = self._plan.phases[name]
            query = fill_query(phase.source, dict.fromkeys(PLACEHOLDER.findall(phase.source), ""))
            self._queries[name] = TracedQuery(query, self._tables(phase.reads))
        return self._queries[name]

    def _tables(self, names: list[str]) -> dict[str, list[str]]:
        return {name: list(self._plan.phases[name].columns) for name in names if name in self._plan.phases}


def _marked_estimates(plan: Plan, earlier: Iterable[Plan], donors: Iterable[Plan]) -> set[str]:
    measures = _Measures(plan)
    marks = measures.marks()
    for version in earlier:
        for mark in _Measures(version).marks():
            marks.update(_under_present_names(mark, version, plan))
    adopted_phases = {name for name, phase in plan.phases.items() if phase.adopted}
    for donor in donors:
        for mark in _Measures(donor).marks():
            if all(column.phase in adopted_phases for column in mark):
                marks.add(mark)
    if not marks:
        return set()
    return {name for name in plan.estimates if any(map(measures.behind(name).issuperset, marks))}


def _under_present_names(mark: _Mark, version: Plan, plan: Plan) -> list[_Mark]:
    """Return an earlier version's mark. If its phase is gone, it is on each new one that does that work."""
    new_phases = plan.phases.keys() - version.phases.keys()
    choices = []
    for column in mark:
        names = [column.phase]
        if column.phase not in plan.phases:
            work = version.phases[column.phase].work_key()
            names = [name for name in new_phases if plan.phases[name].work_key() == work]
        choices.append([column._replace(phase=name) for name in names])
    return [frozenset(columns) for columns in product(*choices)]
