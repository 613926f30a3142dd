"""What depends on what in a plan.

There are two kinds of edge. *Reading* carries data, and decides what a change bears on.
*Waiting* behind a gate carries none, but flags follow it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import names_by_group, names_in, names_pooled, parse
from prereg.artifacts.columns import label_text
from prereg.registry.format.cells import Cell, combinations, labels_agree, labels_as_text
from prereg.registry.format.plan import Plan

PHASES, THRESHOLDS, ESTIMATES, GATES, HYPOTHESES = "phases", "thresholds", "estimates", "gates", "hypotheses"


class Node(NamedTuple):
    section: str
    name: str


def names_of(section: str, nodes: Iterable[Node]) -> list[str]:
    return sorted(node.name for node in nodes if node.section == section)


class Reach(dict[Node, list[Cell]]):
    """Nodes, each with the labels of the rows concerned. No labels at all means every row."""

    def add(self, other: Mapping[Node, list[Cell]]) -> Reach:
        for node, cells in other.items():
            self.setdefault(node, []).extend(cells)
        return self

    @classmethod
    def whole(cls, *nodes: Node) -> Reach:
        return cls({node: [{}] for node in nodes})

    @classmethod
    def of(cls, graphs: Iterable[Graph], phase: str, cells: list[Cell]) -> Reach:
        found = cls()
        for graph in dict.fromkeys(graphs):
            found.add(graph.reach(phase, cells))
        return found


class Graph:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._reads: dict[Node, frozenset[Node]] = {}
        self._above: dict[Node, frozenset[Node]] = {}
        self._gates_above: dict[Node, list[str]] = {}
        self._cells: dict[str, dict[str, Cell]] = {}
        self._labels: dict[str, dict[str, Cell]] = {}
        self._chains: dict[tuple[str, tuple[str, ...]], dict[tuple[str, ...], list[str]]] = {}

    def __contains__(self, node: Node) -> bool:
        return node.name in getattr(self.plan, node.section)

    def cells(self, phase: str) -> dict[str, Cell]:
        if phase not in self._cells:
            self._cells[phase] = self.plan.phases[phase].cells()
        return self._cells[phase]

    @cached_property
    def decisions(self) -> list[Node]:
        """Gates, then hypotheses."""
        gates = [Node(GATES, name) for name in self.plan.gates]
        return gates + [Node(HYPOTHESES, name) for name in self.plan.hypotheses]

    def rules(self, decision: Node) -> list[str]:
        if decision.section == GATES:
            return [self.plan.gates[decision.name].rule]
        return [rule for _, rule in self.plan.hypotheses[decision.name].outcomes]

    def names_in_rules(self, decision: Node) -> list[str]:
        """The thresholds and estimates that it names. Empty if the plan lacks it."""
        return [name for rule in self.rules(decision) for name in names_in(rule)] if decision in self else []

    def node_named(self, name: str) -> Node:
        return Node(THRESHOLDS if name in self.plan.thresholds else ESTIMATES, name)

    def _read_directly(self, node: Node) -> list[Node]:
        plan = self.plan
        if node.section == PHASES:
            return [Node(PHASES, name) for name in plan.phases[node.name].reads]
        if node.section == THRESHOLDS:
            anchor = plan.thresholds[node.name].anchor
            return [Node(ESTIMATES, anchor)] if anchor else []
        if node.section == ESTIMATES:
            family = plan.estimates[node.name].family
            members = [Node(ESTIMATES, name) for name in family if name != node.name]
            return [Node(PHASES, leaf.source) for leaf in plan.estimates[node.name].leaves()] + members
        return [self.node_named(name) for name in self.names_in_rules(node)]

    def _needed_directly(self, node: Node) -> list[Node]:
        needed = self._read_directly(node)
        if node.section in (PHASES, HYPOTHESES):
            needed += [Node(GATES, name) for name in getattr(self.plan, node.section)[node.name].gates]
        if node.section == HYPOTHESES:
            needed += [Node(PHASES, name) for name in self.plan.hypotheses[node.name].phases]
        return needed

    def _closure(
        self, start: Node, edges: Callable[[Node], list[Node]], known: dict[Node, frozenset[Node]]
    ) -> frozenset[Node]:
        if start not in known:
            seen, queue = set[Node](), [start]
            while queue:
                if (node := queue.pop()) not in seen and node in self:
                    seen |= known.get(node) or {node}
                    queue += () if node in known else edges(node)
            known[start] = frozenset(seen)
        return known[start]

    def reads(self, node: Node) -> frozenset[Node]:
        """The node and all whose content it reads, directly or not. Empty if the plan lacks it."""
        return self._closure(node, self._read_directly, self._reads)

    def above(self, node: Node) -> frozenset[Node]:
        """The node and all that it reads or waits for."""
        return self._closure(node, self._needed_directly, self._above)

    def gates_above(self, node: Node) -> list[str]:
        if node not in self._gates_above:
            self._gates_above[node] = names_of(GATES, self.above(node) - {node})
        return list(self._gates_above[node])

    def labels(self, phase: str) -> dict[str, Cell]:
        """Each cell's labels, as `as_text` gives them."""
        if phase not in self._labels:
            typed = self.plan.phases[phase].labels
            self._labels[phase] = {
                label: labels_as_text(typed(cell)) for label, cell in self.cells(phase).items()
            }
        return self._labels[phase]

    def adopted_labels(self, phase: str) -> list[Cell]:
        return [self.labels(phase)[label] for label in self.plan.phases[phase].adopted]

    def shared_keys(self, first: str, second: str) -> tuple[str, ...]:
        return tuple(sorted(self.plan.phases[first].matrix.keys() & self.plan.phases[second].matrix.keys()))

    def matching_cells(self, phase: str, label: str, other: str) -> list[str]:
        """The cells of `other` that agree with this one on every key that both matrices have."""
        keys = self.shared_keys(phase, other)
        if (other, keys) not in self._chains:
            index = self._chains[other, keys] = {}
            for name, labels in self.labels(other).items():
                index.setdefault(tuple(labels[key] for key in keys), []).append(name)
        return self._chains[other, keys].get(tuple(self.labels(phase)[label][key] for key in keys), [])

    def phases_reading(self, phase: str) -> list[str]:
        return [name for name, other in self.plan.phases.items() if phase in other.reads]

    def reach(self, phase: str, cells: Iterable[Cell]) -> Reach:
        """The estimates that rows with these labels can enter, directly or through later cells."""
        cells, found = list(cells), Reach()
        for name, estimate in self.plan.estimates.items():
            leaves = [leaf for leaf in estimate.leaves() if leaf.source == phase]
            if entering := [cell for cell in cells if any(leaf.admits(cell) for leaf in leaves)]:
                found[Node(ESTIMATES, name)] = entering
        for name in self.phases_reading(phase) if cells and phase in self.plan.phases else ():
            keys = self.shared_keys(phase, name)
            narrowed = {tuple((key, cell[key]) for key in keys if key in cell) for cell in cells}
            own = self.labels(name).values()
            later = [
                cell for cell in map(dict, narrowed) if any(labels_agree(cell, labels) for labels in own)
            ]
            found.add(self.reach(name, later))
        return found

    def groups(self, decision: Node) -> list[tuple[str, ...]]:
        """The groups that a decision is made for, one by one."""
        by, estimates = self.by(decision), self.plan.estimates
        names = [name for rule in self.rules(decision) for name in names_by_group(parse(rule))] if by else []
        grouped = [estimates[name] for name in names if name in estimates and estimates[name].by == by]
        listed = self.plan.groups(grouped[0]) if grouped else None
        return [tuple(labels_as_text(group).values()) for group in listed or ()]

    def group_labels(self, decision: Node) -> list[Cell]:
        return [dict(zip(self.by(decision), group, strict=True)) for group in self.groups(decision)]

    def estimates_read(self, node: Node) -> list[str]:
        return names_of(ESTIMATES, self.reads(node))

    def leaves(self, decision: Node) -> list[Estimate]:
        return [leaf for name in self.estimates_read(decision) for leaf in self.plan.estimates[name].leaves()]

    def labels_read(self, decision: Node, group: Cell) -> list[Cell]:
        """The labels of each set of rows that one group of a decision reads, by `where` and `compare`."""
        arms = (arm for leaf in self.leaves(decision) for arm in leaf.arms())
        return [{**labels_as_text(labels), **group} for arm in arms for labels in combinations(arm)]

    def pools_groups(self, decision: Node, estimate: str) -> bool:
        """Whether one group of an estimate can affect what a decision makes of another."""
        pooled = (name for rule in self.rules(decision) for name in names_pooled(parse(rule)))
        return bool(self.plan.estimates[estimate].family) or estimate in pooled

    def picks_groups(self, decision: Node) -> bool:
        return any("[" in rule for rule in self.rules(decision))

    def reference_arms(self, decision: Node) -> Cell:
        """For each estimate of several contrasts that it reads, the arm that they all share."""
        estimates = (self.plan.estimates[name] for name in self.estimates_read(decision))
        return {item.by[-1]: label_text(item.compare[item.by[-1]][1]) for item in estimates if item.versus}

    def by(self, decision: Node) -> list[str]:
        by: list[str] = getattr(self.plan, decision.section)[decision.name].by if decision in self else []
        return by

    @cached_property
    def anchor_phases(self) -> set[str]:
        """The phases that must run for the anchors to be measured."""
        anchors = [Node(ESTIMATES, item.anchor) for item in self.plan.thresholds.values() if item.anchor]
        return {name for anchor in anchors for name in names_of(PHASES, self.above(anchor))}

    @cached_property
    def evidence_phases(self) -> set[str]:
        """The phases that some estimate reads other than as an anchor."""
        anchors = {item.anchor for item in self.plan.thresholds.values()}
        ruled = {name for node in self.decisions for name in self.names_in_rules(node)}
        estimates = [Node(ESTIMATES, name) for name in self.plan.estimates.keys() - (anchors - ruled)]
        return {name for estimate in estimates for name in names_of(PHASES, self.reads(estimate))}

    @cached_property
    def phase_order(self) -> list[str]:
        """Anchors first, then the plan's own order as far as dependencies allow. Raises CycleError."""
        edges = {}
        for node in (Node(PHASES, name) for name in self.plan.phases):
            edges[node] = set(self._needed_directly(node))
        for node in (Node(GATES, name) for name in self.plan.gates):
            edges[node] = {item for item in self.reads(node) if item.section == PHASES}
        order = in_order(edges, lambda node: (node.section == PHASES, node.name not in self.anchor_phases))
        return [node.name for node in order if node.section == PHASES]


def in_order(needs: Mapping[Node, set[Node]], rank: Callable[[Node], tuple[int, ...]]) -> list[Node]:
    """Each after all that it needs. Of those that are ready, by rank and then as they were given."""
    keys = {node: (rank(node), at) for at, node in enumerate(needs)}
    (sorter := TopologicalSorter(needs)).prepare()
    ready: list[Node] = []
    order = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=keys.__getitem__, reverse=True)
        sorter.done(node := ready.pop())
        order.append(node)
    return order
