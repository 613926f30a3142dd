"""What depends on what in a plan.

There are two kinds of edge. *Reading* carries data, and decides what a change bears on.
*Waiting* behind a gate carries none, but flags follow it. A *decision* is a gate or a hypothesis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import product
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.groups import GroupLabels, as_group, groups_of
from prereg.analyses.rules.syntax import names_in, names_pooled, parse
from prereg.artifacts.columns import label_text
from prereg.registry.format.cells import Cell, Labels, cell_label, combinations, labels_agree, labels_as_text
from prereg.registry.format.plan import Plan

# Each section is both a key of the plan file and a field of `Plan`.
PHASES = "phases"
THRESHOLDS = "thresholds"
ESTIMATES = "estimates"
GATES = "gates"
HYPOTHESES = "hypotheses"
SECTIONS = (THRESHOLDS, PHASES, ESTIMATES, GATES, HYPOTHESES)


class Node(NamedTuple):
    """One phase, threshold, estimate, gate or hypothesis."""

    section: str
    name: str


def names_of(section: str, nodes: Iterable[Node]) -> list[str]:
    """Return the sorted names of those nodes that are in one section."""
    return sorted(node.name for node in nodes if node.section == section)


class Graph:
    """Answers questions about one version of a plan. It keeps its answers, so the plan must not change."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._reads: dict[Node, frozenset[Node]] = {}
        self._above: dict[Node, frozenset[Node]] = {}
        self._gates_above: dict[Node, list[str]] = {}
        self._cells: dict[str, dict[str, Cell]] = {}
        self._labels: dict[str, dict[str, Labels]] = {}
        self._cell_indexes: dict[tuple[str, tuple[str, ...]], dict[tuple[str, ...], list[str]]] = {}

    def __contains__(self, node: Node) -> bool:
        return node.name in getattr(self.plan, node.section)

    # Dependencies

    def reads(self, node: Node) -> frozenset[Node]:
        """Return the node and all whose content it reads, directly or not, or none if the plan lacks it."""
        return self._closure(node, self._read_directly, self._reads)

    def above(self, node: Node) -> frozenset[Node]:
        """Return the node and all that it reads or waits for, directly or not."""
        return self._closure(node, self._needed_directly, self._above)

    def gates_above(self, node: Node) -> list[str]:
        """Return the names of the other gates that a node waits for, directly or not."""
        if node not in self._gates_above:
            self._gates_above[node] = names_of(GATES, self.above(node) - {node})
        return list(self._gates_above[node])

    def estimates_read(self, node: Node) -> list[str]:
        """Return the names of the estimates that a node reads, directly or not."""
        return names_of(ESTIMATES, self.reads(node))

    def phases_reading(self, phase: str) -> list[str]:
        """Return the phases that read this one directly."""
        return [name for name, other in self.plan.phases.items() if phase in other.reads]

    def _read_directly(self, node: Node) -> list[Node]:
        if node.section == PHASES:
            return [Node(PHASES, name) for name in self.plan.phases[node.name].reads]
        if node.section == THRESHOLDS:
            anchor = self.plan.thresholds[node.name].anchor
            return [Node(ESTIMATES, anchor)] if anchor else []
        if node.section == ESTIMATES:
            estimate = self.plan.estimates[node.name]
            sources = [Node(PHASES, leaf.source) for leaf in estimate.leaves()]
            stages = self.plan.stages()
            if stages and self.plan.is_staged(estimate):  # The rules for stopping decide which rows it has.
                sources += map(self.node_named, stages.names())
            # A correction for multiple tests makes each member of a family depend on the others.
            return sources + [Node(ESTIMATES, name) for name in estimate.family if name != node.name]
        return [self.node_named(name) for name in self.names_in_rules(node)]

    def _needed_directly(self, node: Node) -> list[Node]:
        needed = self._read_directly(node)
        if node.section == PHASES:
            needed += [Node(GATES, name) for name in self.plan.phases[node.name].gates]
        elif node.section == HYPOTHESES:
            hypothesis = self.plan.hypotheses[node.name]
            needed += [Node(GATES, name) for name in hypothesis.gates]
            needed += [Node(PHASES, name) for name in hypothesis.phases]
        return needed

    def _closure(
        self, start: Node, edges: Callable[[Node], list[Node]], closures: dict[Node, frozenset[Node]]
    ) -> frozenset[Node]:
        """Return all that `edges` lead to from `start`, and keep the answer among the known `closures`."""
        if start in closures:
            return closures[start]
        seen: set[Node] = set()
        queue = [start]
        while queue:
            node = queue.pop()
            if node in seen or node not in self:
                continue
            if node in closures:
                seen |= closures[node]
            else:
                seen.add(node)
                queue += edges(node)
        closures[start] = frozenset(seen)
        return closures[start]

    # Cells

    def cells(self, phase: str) -> dict[str, Cell]:
        """Return a phase's cells, by label."""
        if phase not in self._cells:
            self._cells[phase] = self.plan.phases[phase].cells()
        return self._cells[phase]

    def labels(self, phase: str) -> dict[str, Labels]:
        """Return each cell's labels in the form that can be compared across phases, by the cell's label."""
        if phase not in self._labels:
            stored = self.plan.phases[phase]
            self._labels[phase] = {
                label: labels_as_text(stored.labels(cell)) for label, cell in self.cells(phase).items()
            }
        return self._labels[phase]

    def shared_keys(self, first: str, second: str) -> tuple[str, ...]:
        """Return the keys that the matrices of two phases both have, sorted."""
        return tuple(sorted(self.plan.phases[first].matrix.keys() & self.plan.phases[second].matrix.keys()))

    def matching_cells(self, phase: str, label: str, other: str) -> list[str]:
        """Return the cells of `other` that agree with this cell on every key that both matrices have."""
        keys = self.shared_keys(phase, other)
        labels = self.labels(phase)[label]
        return self._cell_index(other, keys).get(tuple(labels[key] for key in keys), [])

    def _cell_index(self, phase: str, keys: tuple[str, ...]) -> dict[tuple[str, ...], list[str]]:
        """Return a phase's cells by their values of `keys`, so that matching is not quadratic in cells."""
        if (phase, keys) not in self._cell_indexes:
            index: dict[tuple[str, ...], list[str]] = {}
            for label, labels in self.labels(phase).items():
                index.setdefault(tuple(labels[key] for key in keys), []).append(label)
            self._cell_indexes[phase, keys] = index
        return self._cell_indexes[phase, keys]

    def cells_admitted(self, leaf: Estimate) -> list[str]:
        """Return the cells whose rows an estimate's `where` and `compare` can let in."""
        if leaf.source not in self.plan.phases:
            return []
        filters = {**leaf.where, **leaf.compare}
        keys = tuple(sorted(filters.keys() & self.plan.phases[leaf.source].matrix.keys()))
        index = self._cell_index(leaf.source, keys)
        admitted = []
        for labels in product(*(dict.fromkeys(map(label_text, filters[key])) for key in keys)):
            admitted += index.get(labels, [])
        return admitted

    def reach(self, phase: str, rows: list[Labels]) -> dict[str, list[Labels]]:
        """Return the estimates that a phase's rows can enter, directly or not, with their labels there."""
        reach: dict[str, list[Labels]] = {}
        if not rows or phase not in self.plan.phases:
            return reach
        for name, estimate in self.plan.estimates.items():
            if any(leaf.source == phase for leaf in estimate.leaves()):
                reach[name] = list(rows)
        for reader in self.phases_reading(phase):
            for name, labels in self.reach(reader, self._labels_passed_on(phase, rows, reader)).items():
                reach.setdefault(name, []).extend(labels)
        return reach

    def _labels_passed_on(self, phase: str, cells: list[Labels], reader: str) -> list[Labels]:
        """Return labels for the cells of `reader` that read these rows. Only shared keys tell them apart."""
        keys = self.shared_keys(phase, reader)
        distinct = set()
        for labels in cells:
            distinct.add(tuple((key, labels[key]) for key in keys if key in labels))
        passed_on = []
        for items in distinct:
            labels = dict(items)
            if any(labels_agree(labels, own) for own in self.labels(reader).values()):
                passed_on.append(labels)
        return passed_on

    # Decisions

    @cached_property
    def decisions(self) -> list[Node]:
        """The gates, and then the hypotheses."""
        gates = [Node(GATES, name) for name in self.plan.gates]
        return gates + [Node(HYPOTHESES, name) for name in self.plan.hypotheses]

    @property
    def claimed(self) -> list[Node]:
        """The gates and hypotheses or, in a plan that has none, the estimates."""
        return list(self.decisions) or self.unread_estimates

    @cached_property
    def unread_estimates(self) -> list[Node]:
        """The estimates that no gate or hypothesis reads."""
        read = frozenset().union(*map(self.reads, self.decisions))
        return [node for name in self.plan.estimates if (node := Node(ESTIMATES, name)) not in read]

    def rules(self, decision: Node) -> list[str]:
        """Return a gate's rule, or the rule of each of a hypothesis's outcomes."""
        if decision.section == GATES:
            return [self.plan.gates[decision.name].rule]
        return [rule for _, rule in self.plan.hypotheses[decision.name].outcomes]

    def names_in_rules(self, decision: Node) -> list[str]:
        """Return the thresholds and estimates that a decision names, or none if the plan lacks it."""
        names: list[str] = []
        if decision in self:
            for rule in self.rules(decision):
                names += names_in(rule)
        return names

    def node_named(self, name: str) -> Node:
        """Return the threshold or the estimate that a name in a rule stands for."""
        return Node(THRESHOLDS if name in self.plan.thresholds else ESTIMATES, name)

    def by(self, decision: Node) -> list[str]:
        """Return the columns whose groups a decision is made for, or none if the plan lacks it."""
        if decision not in self:
            return []
        columns: list[str] = getattr(self.plan, decision.section)[decision.name].by
        return columns

    def groups(self, decision: Node) -> list[tuple[str, ...]]:
        """Return the groups that a decision is made for one by one, or none unless the plan lists them."""
        by = self.by(decision)
        if not by or decision.section == ESTIMATES:  # An estimate stands for a plan that has no decision.
            return []
        for rule in self.rules(decision):
            groups = groups_of(parse(rule), self._listed_groups)
            if groups and list(groups[0]) == by:
                return list(map(as_group, groups))
        return []

    def _listed_groups(self, name: str) -> Sequence[GroupLabels]:
        estimate = self.plan.estimates.get(name)
        return (self.plan.groups(estimate) or []) if estimate else []

    def group_labels(self, decision: Node) -> list[Labels]:
        """Return a decision's groups as labels by column."""
        return [dict(zip(self.by(decision), group, strict=True)) for group in self.groups(decision)]

    def unmeasured_labels(self, gate: Node, cells: Iterable[Labels]) -> list[str]:
        """Return the cells' labels, in the columns that a gate is grouped by, that none of its groups has."""
        groups = self.group_labels(gate)
        if not groups:
            return []
        labels_by_name = {}
        for cell in cells:
            labels = {column: cell[column] for column in self.by(gate) if column in cell}
            labels_by_name[cell_label(labels)] = labels
        # The arm that the others are compared with has no group of its own, and is measured in all of theirs.
        reference_arms = self.reference_arms(gate).items()
        unmeasured = []
        for name, labels in labels_by_name.items():
            labels_to_find = dict(labels.items() - reference_arms)
            if not any(labels_agree(group, labels_to_find) for group in groups):
                unmeasured.append(name)
        return unmeasured

    def leaves(self, decision: Node) -> list[Estimate]:
        """Return the parts of a decision's estimates that are each computed from one table."""
        leaves: list[Estimate] = []
        for name in self.estimates_read(decision):
            leaves += self.plan.estimates[name].leaves()
        return leaves

    def labels_read(self, decision: Node, group: Labels) -> list[Labels]:
        """Return the labels of each set of rows that a decision's group reads, by `where` and `compare`."""
        return labels_read_by(self.leaves(decision), group)

    def gates_by_outcome(self, name: str) -> list[set[str]]:
        """Return the gates that each of a hypothesis's outcomes waits for.

        Those are the gates that the hypothesis requires, and those above the data of the rules so far.
        """
        hypothesis = self.plan.hypotheses[name]
        needed = [Node(GATES, gate) for gate in hypothesis.gates]
        needed += [Node(PHASES, phase) for phase in hypothesis.phases]
        gates_by_outcome = []
        for _, rule in hypothesis.outcomes:
            needed += map(self.node_named, names_in(rule))
            gates: set[str] = set()
            for node in needed:
                gates.update(names_of(GATES, self.above(node)))
            gates_by_outcome.append(gates)
        return gates_by_outcome

    def pools_groups(self, decision: Node, estimate: str) -> bool:
        """Return whether one group of an estimate can affect what a decision makes of another."""
        if self.plan.estimates[estimate].family:
            return True
        return any(estimate in names_pooled(parse(rule)) for rule in self.rules(decision))

    def reference_arms(self, decision: Node) -> Labels:
        """Return, for each estimate of several contrasts that a decision reads, the arm that they share."""
        arms = {}
        for name in self.estimates_read(decision):
            estimate = self.plan.estimates[name]
            if estimate.versus:
                column = estimate.by[-1]
                arms[column] = label_text(estimate.compare[column][1])
        return arms

    # The order of work

    @cached_property
    def anchor_phases(self) -> set[str]:
        """The phases that must run for the anchors to be measured."""
        phases: set[str] = set()
        for anchor in self.anchors:
            phases.update(names_of(PHASES, self.above(Node(ESTIMATES, anchor))))
        return phases

    @cached_property
    def evidence_phases(self) -> set[str]:
        """The phases that some estimate reads other than as an anchor."""
        only_anchors = set(self.anchors)
        for decision in self.decisions:
            only_anchors.difference_update(self.names_in_rules(decision))
        phases: set[str] = set()
        for name in self.plan.estimates.keys() - only_anchors:
            phases.update(names_of(PHASES, self.reads(Node(ESTIMATES, name))))
        return phases

    @cached_property
    def anchors(self) -> set[str]:
        """The estimates that thresholds name as their anchors."""
        return {threshold.anchor for threshold in self.plan.thresholds.values() if threshold.anchor}

    @cached_property
    def phase_order(self) -> list[str]:
        """The anchors' phases first, then the plan's order as far as dependencies allow.

        It raises CycleError if phases and gates wait for each other.
        """
        needs = {}
        for name in self.plan.phases:
            phase = Node(PHASES, name)
            needs[phase] = set(self._needed_directly(phase))
        for name in self.plan.gates:
            gate = Node(GATES, name)
            needs[gate] = {node for node in self.reads(gate) if node.section == PHASES}

        def gates_then_anchors(node: Node) -> tuple[bool, bool]:
            return node.section == PHASES, node.name not in self.anchor_phases

        return [node.name for node in in_order(needs, gates_then_anchors) if node.section == PHASES]


def labels_read_by(leaves: Iterable[Estimate], group: Labels) -> list[Labels]:
    """Return the labels of each set of rows that these estimates read for one group."""
    selections = []
    for leaf in leaves:
        for arm in leaf.arms():
            for labels in combinations(arm):
                selections.append({**labels_as_text(labels), **group})
    return selections


def in_order(needs: Mapping[Node, set[Node]], rank: Callable[[Node], tuple[int, ...]]) -> list[Node]:
    """Return each node after all that it needs. Those that are ready go by rank, and then as given."""
    priorities = {node: (rank(node), position) for position, node in enumerate(needs)}
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    ready: list[Node] = []
    order = []
    while sorter.is_active():
        ready += sorter.get_ready()
        ready.sort(key=priorities.__getitem__, reverse=True)
        node = ready.pop()
        sorter.done(node)
        order.append(node)
    return order
