"""What depends on what in a plan.

There are two kinds of edge. *Reading* carries data, and decides what a change bears on.
*Waiting* behind a gate carries none, but flags follow it.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from prereg.analyses.rule_syntax import names_in
from prereg.artifacts.columns import Label
from prereg.registry.plan import Cell, Plan

PHASES, THRESHOLDS, ESTIMATES, GATES, HYPOTHESES = "phases", "thresholds", "estimates", "gates", "hypotheses"


class Node(NamedTuple):
    section: str
    name: str


def names_of(section: str, nodes: Iterable[Node]) -> list[str]:
    return sorted(node.name for node in nodes if node.section == section)


class Graph:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._reads: dict[Node, frozenset[Node]] = {}
        self._above: dict[Node, frozenset[Node]] = {}
        self._cells: dict[str, dict[str, Cell]] = {}

    def __contains__(self, node: Node) -> bool:
        return node.name in getattr(self.plan, node.section)

    def cells(self, phase: str) -> dict[str, Cell]:
        if phase not in self._cells:
            self._cells[phase] = self.plan.phases[phase].cells()
        return self._cells[phase]

    @cached_property
    def decisions(self) -> list[Node]:
        """Gates, then hypotheses."""
        return [
            Node(section, name) for section in (GATES, HYPOTHESES) for name in getattr(self.plan, section)
        ]

    def rules(self, decision: Node) -> list[str]:
        if decision.section == GATES:
            return [self.plan.gates[decision.name].rule]
        return [rule for _, rule in self.plan.hypotheses[decision.name].outcomes]

    def named(self, name: str) -> Node:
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
        return [self.named(name) for rule in self.rules(node) for name in names_in(rule)]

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
            seen, queue = set(), [start]
            while queue:
                if (node := queue.pop()) not in seen and node in self:
                    seen.add(node)
                    queue += edges(node)
            known[start] = frozenset(seen)
        return known[start]

    def reads(self, node: Node) -> frozenset[Node]:
        """The node and all whose content it reads, directly or not. Empty if the plan lacks it."""
        return self._closure(node, self._read_directly, self._reads)

    def above(self, node: Node) -> frozenset[Node]:
        """The node and all that it reads or waits for."""
        return self._closure(node, self._needed_directly, self._above)

    def gates_above(self, node: Node) -> list[str]:
        return names_of(GATES, self.above(node) - {node})

    def readers(self, phase: str, cells: Iterable[Mapping[str, Label | None]]) -> set[Node]:
        """The phases that read a phase, and the estimates that any of these cells of it can enter."""
        # A label that the plan never lists is one that no filter asks for.
        labelled = [{key: "\0" if label is None else label for key, label in cell.items()} for cell in cells]
        nodes = {Node(PHASES, name) for name, other in self.plan.phases.items() if phase in other.reads}
        for name, estimate in self.plan.estimates.items():
            leaves = [leaf for leaf in estimate.leaves() if leaf.source == phase]
            if any(leaf.admits(cell) for leaf in leaves for cell in labelled):
                nodes.add(Node(ESTIMATES, name))
        return nodes

    @cached_property
    def anchor_phases(self) -> set[str]:
        """The phases that must run for the anchors to be measured."""
        anchors = [Node(ESTIMATES, item.anchor) for item in self.plan.thresholds.values() if item.anchor]
        return {name for anchor in anchors for name in names_of(PHASES, self.above(anchor))}

    @cached_property
    def evidence_phases(self) -> set[str]:
        """The phases that some estimate reads other than as an anchor."""
        anchors = {item.anchor for item in self.plan.thresholds.values()}
        ruled = {name for node in self.decisions for rule in self.rules(node) for name in names_in(rule)}
        estimates = [
            Node(ESTIMATES, name) for name in self.plan.estimates if name in ruled or name not in anchors
        ]
        return {name for estimate in estimates for name in names_of(PHASES, self.reads(estimate))}

    @cached_property
    def phase_order(self) -> list[str]:
        """Anchors first, then the plan's own order as far as dependencies allow. Raises CycleError."""
        edges = {}
        for section in (PHASES, GATES):
            for name in getattr(self.plan, section):
                needed = set(self._needed_directly(node := Node(section, name)))
                if section == GATES:
                    needed = {item for item in self.reads(node) if item.section == PHASES}
                edges[node] = needed
        sorter = TopologicalSorter(edges)
        sorter.prepare()
        rank = {
            node: (node.section == PHASES, node.name not in self.anchor_phases, at)
            for at, node in enumerate(edges)
        }
        ready: list[Node] = []
        order = []
        while sorter.is_active():
            ready = sorted([*ready, *sorter.get_ready()], key=rank.__getitem__, reverse=True)
            sorter.done(node := ready.pop())
            order.append(node)
        return [node.name for node in order if node.section == PHASES]
