"""The claims of one version of a plan, and what each of them reads.

A *claim* is one verdict: a gate or a hypothesis or, if that is decided by group, one of its groups. In a
plan that has neither, the estimates are the claims. Once it has run, adding a gate leaves them so.

Everything in the audit is asked of a claim. An added arm changes no old claim that does not read it, and a
new group is simply a new claim.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import picks_of
from prereg.registry.format.cells import Labels, cell_name, labels_agree, labels_as_text
from prereg.registry.format.graph import ESTIMATES, GATES, Graph, Node


class Claim(NamedTuple):
    node: Node
    group: tuple[tuple[str, str], ...] = ()
    """The group's labels. With none, the claim is the whole gate, hypothesis or estimate."""

    @classmethod
    def of(cls, node: Node, labels: Labels) -> "Claim":
        return cls(node, tuple(labels.items()))

    @property
    def labels(self) -> Labels:
        return dict(self.group)

    @property
    def is_decision(self) -> bool:
        return self.node.section != ESTIMATES


class CellId(NamedTuple):
    phase: str
    label: str

    def __str__(self) -> str:
        return cell_name(self.phase, self.label)


class Claims:
    """Answers questions about the claims of one version of a plan, and keeps its answers."""

    def __init__(self, graph: Graph, former_claims: Iterable[Node] = ()) -> None:
        """`former_claims` are the estimates that were run before the plan had any gate or hypothesis."""
        self.graph = graph
        self.nodes = list(dict.fromkeys([*graph.claimed, *(node for node in former_claims if node in graph)]))
        self.plan = graph.plan
        self._leaves: dict[Claim, dict[str, list[Estimate]]] = {}
        self._source_cells: dict[Claim, frozenset[CellId]] = {}
        self._cells: dict[Claim, frozenset[CellId]] = {}

    @cached_property
    def all(self) -> list[Claim]:
        """Every claim of the plan."""
        claims = []
        for node in self.nodes:
            claims += self.of(node)
        return claims

    def of(self, node: Node) -> list[Claim]:
        """Return a claim for each group that the plan lists for a node, or else one for the whole."""
        if node not in self.graph:
            return []
        if node.section == ESTIMATES:
            listed = self.plan.groups(self.plan.estimates[node.name]) or []
            groups = [labels_as_text(group) for group in listed]
        else:
            groups = self.graph.group_labels(node)
        return [Claim.of(node, group) for group in groups] or [Claim(node)]

    def leaves(self, claim: Claim) -> dict[str, list[Estimate]]:
        """Return the parts of each estimate that a claim reads, narrowed by `where` to the rows it reads."""
        if claim not in self._leaves:
            self._leaves[claim] = {}
            for name in self.graph.estimates_read(claim.node):
                leaves = []
                for group in self._groups_read(claim, name):
                    leaves += _narrowed(self.plan.estimates[name], group)
                self._leaves[claim][name] = leaves
        return self._leaves[claim]

    def _groups_read(self, claim: Claim, name: str) -> list[Labels]:
        """Return the groups of an estimate that a claim reads. Labels without keys stand for all groups."""
        estimate = self.plan.estimates[name]
        if estimate.family or estimate.parts or self.plan.is_staged(estimate):
            return [{}]
        own_group = {key: label for key, label in claim.group if key in estimate.by}
        if not claim.is_decision:
            return [own_group]
        if self.graph.pools_groups(claim.node, name):
            return [{}]
        groups = []
        for rule in self.graph.rules(claim.node):
            for pick in picks_of(rule, name):
                group = own_group if pick is None else dict(zip(estimate.by, pick, strict=False))
                if group not in groups:
                    groups.append(group)
        return groups or [{}]  # An anchor is read through a threshold, and no rule names it.

    def source_cells(self, claim: Claim) -> frozenset[CellId]:
        """Return the cells whose rows can enter a claim's estimates."""
        if claim not in self._source_cells:
            cells: set[CellId] = set()
            for leaves in self.leaves(claim).values():
                for leaf in leaves:
                    cells.update(CellId(leaf.source, label) for label in self.graph.cells_admitted(leaf))
            self._source_cells[claim] = frozenset(cells)
        return self._source_cells[claim]

    def score_cells(self, claim: Claim) -> set[CellId]:
        """Return the source cells, and those whose scores they only hand on."""
        return reachable_cells(self.source_cells(claim), self.scores_handed_on)

    def scores_handed_on(self, cell: CellId) -> set[CellId]:
        """Return the cells whose scores this cell hands on, as far as the plan shows.

        A query adds nothing to what it reads, and a built-in phase keeps its input's columns. What a command
        does cannot be told from the plan.
        """
        if not self.has_cell(cell) or self.plan.phases[cell.phase].kind not in ("sql", "uses"):
            return set()
        phase = self.plan.phases[cell.phase]
        sources = set()
        for source in self._read_directly(cell):
            types = self.plan.phases[source.phase].types()
            scores = {column for column in types if types[column] != "text"}
            if phase.kind == "uses":
                scores &= self._measured_columns & phase.columns.keys()
            if scores and source.phase in phase.row_sources():
                sources.add(source)
        return sources

    @cached_property
    def _measured_columns(self) -> set[str]:
        columns: set[str] = set()
        for estimate in self.plan.estimates.values():
            for leaf in estimate.leaves():
                columns.update(leaf.columns)
        return columns

    def cells(self, claim: Claim) -> frozenset[CellId]:
        """Return every cell that a claim reads, directly or through other cells."""
        if claim not in self._cells:
            self._cells[claim] = frozenset(reachable_cells(self.source_cells(claim), self._read_directly))
        return self._cells[claim]

    def _read_directly(self, cell: CellId) -> list[CellId]:
        sources = []
        for other in self.plan.phases[cell.phase].reads:
            if other in self.plan.phases:
                sources += [CellId(other, label) for label in self.graph.matching_cells(*cell, other)]
        return sources

    def cells_below(self, cells: Iterable[CellId]) -> set[CellId]:
        """Return these cells, and all that read them, directly or not."""
        return reachable_cells(cells, self._direct_readers)

    def _direct_readers(self, cell: CellId) -> list[CellId]:
        if not self.has_cell(cell):
            return []
        readers = []
        for other in self.graph.phases_reading(cell.phase):
            readers += [CellId(other, label) for label in self.graph.matching_cells(*cell, other)]
        return readers

    def has_cell(self, cell: CellId) -> bool:
        return cell.phase in self.plan.phases and cell.label in self.graph.cells(cell.phase)

    def entered_by(self, phase: str, rows: list[Labels]) -> list[Claim]:
        """Return the claims that a phase's rows with these labels can enter, directly or not."""
        entering = self.graph.reach(phase, rows)
        return [claim for claim in self.all if self.is_entered(claim, entering)]

    def is_entered(self, claim: Claim, entering: dict[str, list[Labels]]) -> bool:
        """Return whether a claim reads any of some rows, which are as `Graph.reach` gives them."""
        for name, leaves in self.leaves(claim).items():
            for leaf in leaves:
                if any(map(leaf.admits, entering.get(name, ()))):
                    return True
        return False

    def gates_above(self, claim: Claim) -> list[Claim]:
        """Return each gate that a claim waits for, with the labels of the part that bears on it."""
        labels = self._labels_of_all_rows(claim)
        gates = []
        for name in self.graph.gates_above(claim.node):
            gate = Node(GATES, name)
            # Any of a gate's contrasts can let the arm that they share go on.
            shared_arms = self.graph.reference_arms(gate).items()
            gates.append(Claim(gate, tuple(item for item in labels.items() if item not in shared_arms)))
        return gates

    def _labels_of_all_rows(self, claim: Claim) -> Labels:
        """Return the labels of a claim's group, unless rows from outside that group can enter its verdict."""
        by = self.graph.by(claim.node)
        labels = {key: label for key, label in claim.group if key in by}
        if not labels:
            return labels
        for name in set(self.graph.estimates_read(claim.node)) - self.graph.anchors:
            for group in self._groups_read(claim, name):
                labels = dict(labels.items() & group.items())
        return labels


def reachable_cells(start: Iterable[CellId], next_cells: Callable[[CellId], Iterable[CellId]]) -> set[CellId]:
    """Return some cells, and all that `next_cells` leads to from them in any number of steps."""
    reached = set(start)
    queue = list(reached)
    while queue:
        for cell in next_cells(queue.pop()):
            if cell not in reached:
                reached.add(cell)
                queue.append(cell)
    return reached


def claims_reading_cells(plans: Iterable[Claims], cells: Iterable[CellId]) -> set[Claim]:
    """Return the claims that read any of these cells, in any of these versions of a plan."""
    cells = set(cells)
    found: set[Claim] = set()
    for claims in plans:
        found.update(claim for claim in claims.all if not cells.isdisjoint(claims.cells(claim)))
    return found


def _narrowed(estimate: Estimate, group: Labels) -> list[Estimate]:
    """Return the leaves of an estimate that give one group's value, each keeping only that group's rows."""
    leaves = []
    for leaf in estimate.leaves():
        contrast = labels_as_text({key: sides[0] for key, sides in leaf.compare.items()})
        if estimate.versus and not labels_agree(contrast, group):
            continue
        where = {**leaf.where, **{key: [label] for key, label in group.items() if key in leaf.by}}
        leaves.append(replace(leaf, where=where))
    return leaves
