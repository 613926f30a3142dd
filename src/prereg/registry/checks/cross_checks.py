"""A measure that was declared a cross-check can take a gate's pass away, and can never give one.

Guarantees: the mark is on the measured column for good, so no new name, amendment or adoption sheds it.
It follows the column through queries and phase types. What a command does with it cannot be seen, so
`commands_given_cross_checks` finds those for the audit to name.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from prereg.analyses.rules.syntax import names_under, parse
from prereg.registry.checks.query_columns import TableColumn, TracedQuery, trace_phase
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node, names_of
from prereg.registry.format.plan import Plan
from prereg.words import listing, suggestion

if TYPE_CHECKING:
    from prereg.registry.planfile.document import Document


class _Mark(NamedTuple):
    """An estimate that rests on all of these columns is a cross-check."""

    columns: frozenset[TableColumn]
    is_sole_measure: bool
    """Whether its cross-check measures nothing else. One of two columns may be only a class or a dose."""


def check_cross_checks(
    plan: Plan, earlier: Iterable[Plan], donors: Iterable[Plan], document: Document
) -> None:
    """Report to `document` each gate that a cross-check could make pass.

    `earlier` are this plan's own previous versions, and `donors` are the plans that it adopts phases from.
    """
    for name in set(plan.cross_checks) - plan.estimates.keys():
        document.problem(("cross_checks",), f"{name} is not an estimate. {suggestion(name, plan.estimates)}")
    measures = _Measures(plan)
    cross_checks = measures.estimates_with(_all_marks(measures, earlier, donors))
    for name, gate in plan.gates.items():
        rule = parse(gate.rule)
        used = cross_checks.intersection(names_under(rule))
        if used and not _binding_conditions(rule, plan, cross_checks):
            document.problem(
                (GATES, name, "pass"),
                f"{listing(sorted(used))} is a cross-check, so it cannot make a gate pass. "
                "So is any estimate that is computed from a cross-check's column, or whose rows it picks. "
                "Write the gate as `BINDING RULE and CROSS-CHECK`.",
            )


def commands_given_cross_checks(graph: Graph, earlier: Iterable[Plan], gate: str) -> dict[str, list[str]]:
    """Return the commands behind a gate that are given a cross-check, each with the marked columns.

    There are none if the gate requires some condition that no such command has a part in.
    """
    measures = _Measures(graph.plan)
    marks = _all_marks(measures, earlier, [])
    rule = parse(graph.plan.gates[gate].rule)
    commands: dict[str, list[str]] = {}
    for estimates in _binding_conditions(rule, graph.plan, measures.estimates_with(marks)):
        nodes = {node for name in estimates for node in graph.reads(Node(ESTIMATES, name))}
        given = {name: measures.given_to(name, marks) for name in names_of(PHASES, nodes)}
        if not any(given.values()):
            return {}
        commands |= {name: columns for name, columns in given.items() if columns}
    return commands


def _binding_conditions(rule: ast.expr, plan: Plan, cross_checks: set[str]) -> list[set[str]]:
    """Return the estimates of each condition that a rule requires, if it has some and no cross-check."""
    required = rule.values if isinstance(rule, ast.BoolOp) and isinstance(rule.op, ast.And) else [rule]
    binding = []
    for condition in required:
        estimates = plan.estimates.keys() & names_under(condition)
        if estimates and cross_checks.isdisjoint(estimates):
            binding.append(estimates)
    return binding


class _Measures:
    """The columns that a plan's estimates measure, and the columns of earlier phases behind those."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._queries: dict[str, TracedQuery] = {}

    def marks(self) -> set[_Mark]:
        """Return a mark for each column of a cross-check, and one for all that it was first computed from."""
        marks = set()
        for name in self.plan.estimates.keys() & self.plan.cross_checks:
            measured = self._measured(name)
            for column in measured:
                for columns in filter(None, (frozenset([column]), self._origins(column))):
                    marks.add(_Mark(columns, is_sole_measure=len(measured) == 1))
        return marks

    def estimates_with(self, marks: set[_Mark]) -> set[str]:
        """Return the estimates that measure a marked column, or whose rows one picks."""
        marked = set()
        for name in self.plan.estimates if marks else ():
            measured = self._behind(self._measured(name))
            with_pickers = measured | self._behind(self._pickers(name))
            if any(mark.columns <= (with_pickers if mark.is_sole_measure else measured) for mark in marks):
                marked.add(name)
        return marked

    def given_to(self, name: str, marks: set[_Mark]) -> list[str]:
        """Return the marked columns behind the tables that a phase reads, if it is a command."""
        phase = self.plan.phases[name]
        given = set()
        for source, columns in self._tables(phase.reads if phase.kind == "run" else []).items():
            given |= self._behind({TableColumn(source, column) for column in columns})
        return sorted({column.column for mark in marks if mark.columns <= given for column in mark.columns})

    def _behind(self, columns: set[TableColumn]) -> set[TableColumn]:
        """Return these columns, and every column that bears on their values or picks their rows."""
        found: set[TableColumn] = set()
        waiting = list(columns)
        while waiting:
            column = waiting.pop()
            if column not in found:
                found.add(column)
                waiting += self._inputs(column)
                if self.plan.phases[column.phase].kind == "sql":
                    waiting += self._query(column.phase).filters
        return found

    def _measured(self, estimate: str) -> set[TableColumn]:
        leaves = self.plan.estimates[estimate].leaves()
        return {TableColumn(leaf.source, column) for leaf in leaves for column in leaf.columns}

    def _pickers(self, estimate: str) -> set[TableColumn]:
        """Return the columns by which an estimate keeps its rows, or sorts them into arms and groups."""
        pickers = set()
        for leaf in self.plan.estimates[estimate].leaves():
            pickers |= {TableColumn(leaf.source, column) for column in (*leaf.where, *leaf.compare, *leaf.by)}
        return pickers

    def _origins(self, column: TableColumn) -> frozenset[TableColumn]:
        inputs = self._inputs(column)
        if not inputs:
            return frozenset([column])
        return frozenset().union(*map(self._origins, inputs))

    def _inputs(self, column: TableColumn) -> frozenset[TableColumn]:
        """Return the columns from which a query computes this one, or the one that a phase type hands on."""
        phase = self.plan.phases[column.phase]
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
            self._queries[name] = trace_phase(self.plan, name)
        return self._queries[name]

    def _tables(self, names: list[str]) -> dict[str, list[str]]:
        return {name: list(self.plan.phases[name].columns) for name in names if name in self.plan.phases}


def _all_marks(measures: _Measures, earlier: Iterable[Plan], donors: Iterable[Plan]) -> set[_Mark]:
    plan = measures.plan
    marks = measures.marks()
    for version in earlier:
        for mark in _Measures(version).marks():
            marks.update(_under_present_names(mark, version, plan))
    adopted_phases = {name for name, phase in plan.phases.items() if phase.adopted}
    for donor in donors:
        for mark in _Measures(donor).marks():
            if all(column.phase in adopted_phases for column in mark.columns):
                marks.add(mark)
    return marks


def _under_present_names(mark: _Mark, version: Plan, plan: Plan) -> list[_Mark]:
    """Return an earlier version's mark. If its phase is gone, it is on each new one that does that work."""
    new_phases = plan.phases.keys() - version.phases.keys()
    choices = []
    for column in mark.columns:
        names = [column.phase]
        if column.phase not in plan.phases:
            work = version.phases[column.phase].work_key()
            names = [name for name in new_phases if plan.phases[name].work_key() == work]
        choices.append([column._replace(phase=name) for name in names])
    return [mark._replace(columns=frozenset(columns)) for columns in product(*choices)]
