"""What kind of deviation one change to a plan is. This is the table of deviations, as code."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prereg.audit.changes import PLAN, Change
from prereg.audit.deviation import Kind, bears_on_a_number, decisions_below
from prereg.audit.exposure import Exposure
from prereg.audit.lineage import Version
from prereg.audit.proofs import proof_state, swapped
from prereg.audit.readers import Readers, passes_scores_on
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node, Reach
from prereg.registry.format.paths import has_code_suffix, matches
from prereg.words import plural


class Classification(NamedTuple):
    kind: Kind
    flagged: bool = False
    nodes: Mapping[Node, list[Labels]] = {}
    """Where the flag starts."""
    known: frozenset[str] | set[str] = frozenset()
    remark: str = ""


_AMENDMENT, _EXTENSION, _REPAIR = (
    Classification("amendment"),
    Classification("extension"),
    Classification("repair"),
)


class ChangeClassifier:
    def __init__(self, old: Graph, version: Version, registered: Sequence[Graph], exposure: Exposure) -> None:
        self.old, self.new, self.registered, self.exposure = old, version.graph, registered, exposure
        self._version, self._earlier = version, (old, *registered)
        self._readers = Readers(old, self.new, registered)

    def classify(self, change: Change) -> Classification:
        found = self._classify(change)
        if not found.flagged and change.field in ("matrix", "listed", "versus", "expect"):
            nodes = self._readers.gaining_a_say(change.node)
            if known := self.exposure.results(*nodes):
                return Classification("recalibration", True, nodes, known)
        return found

    def _classify(self, change: Change) -> Classification:
        node = change.node
        if node == PLAN and change.field == "replicates" and self.exposure.has_any_results():
            return Classification("reported", True, Reach.whole(*self.old.decisions))
        if change.field == "versus" and self._readers.only_gains_contrasts(change):
            return _EXTENSION if self.exposure.results(node) else _AMENDMENT
        if node == PLAN or change.field in ("private", "inputs", "tuning", "resources"):
            return _AMENDMENT  # what `inputs` does to the pins is a change of its own
        if change.field in ("gates", "waits"):
            own = [node] if node.section in (GATES, HYPOTHESES) else []
            return self._regating(node, {*change.before} ^ {*change.after}, *own)
        is_new_phase = node.section == PHASES and change.before is None and not change.field
        if is_new_phase and (found := self._regating(node, self._gates_shed(node))).flagged:
            return found
        if self.is_addition(change):
            return _EXTENSION if self.exposure.has_any_results() else _AMENDMENT
        if node.section == PHASES:
            return self._of_phase(change)
        if node.section == THRESHOLDS:
            graphs = self.exposure.graphs
            users = {user for graph in graphs for user in graph.decisions if node in graph.reads(user)}
            return self._recalibration(Reach.whole(node), *users)
        if node.section == HYPOTHESES and not change.field:
            # Dropping a hypothesis drops its `requires` too.
            gates = [Node(GATES, name) for name in self.old.gates_above(node)]
            return self._recalibration(Reach.whole(node), node, *gates)
        return self._recalibration(Reach.whole(node), node)

    def is_addition(self, change: Change) -> bool:
        """An item that comes back after a removal is changed, not new."""
        is_new = not change.field and change.before is None
        return is_new and not any(change.node in graph for graph in self.registered)

    def _recalibration(self, nodes: Reach, *bears_on: Node) -> Classification:
        known = self.exposure.results(*bears_on) | self.exposure.ran_to_its_end(*bears_on)
        if not known:
            return _AMENDMENT
        if not decisions_below(nodes, self._earlier):
            return _EXTENSION
        return Classification("recalibration", True, nodes, known)

    def _regating(self, node: Node, gates: set[str], *also: Node) -> Classification:
        """Flagged even if no verdict is below it, since it decides whether work goes on."""
        known = self.exposure.results(*(Node(GATES, name) for name in gates), *also)
        return Classification("recalibration", True, Reach.whole(node), known) if known else _AMENDMENT

    def _gates_shed(self, added: Node) -> set[str]:
        """The gates, not yet passed, that held back this very work under its own name or another."""
        phase = self.new.plan.phases[added.name]
        gates = {
            gate
            for graph in self._earlier
            for name, other in graph.plan.phases.items()
            if name == added.name or (other.work_key(), other.matrix) == (phase.work_key(), phase.matrix)
            for gate in graph.gates_above(Node(PHASES, name))
        }
        gates.difference_update(self.new.gates_above(added))
        return {gate for gate in gates if not self.exposure.had_passed(gate)}

    def _of_phase(self, change: Change) -> Classification:
        node = change.node
        if change.field == "expect":
            return self._recalibration(self._readers.of_expectation(change), node)
        if change.field == "listed" or (change.field == "matrix" and change.before and change.after):
            return self._reaching(change, self._readers.of_changed_cells(node.name))
        if change.field == "columns":
            return self._reaching(change, self._readers.of_column(change))
        if self._mends_bookkeeping(change):
            return _REPAIR
        only_pins_more = change.field == "unpinned" and set(change.after) <= set(change.before)
        if only_pins_more or self._is_arrival(change):
            return _AMENDMENT
        return self._of_recipe(change)

    def _of_recipe(self, change: Change) -> Classification:
        """A flag starts at the cells that will be made in the new way."""
        name, lineage, version = change.node.name, self.exposure.lineage, self._version
        if change.field == "pins" and change.detail in swapped(lineage, version).get(name, ()):
            state = proof_state(lineage, self.exposure.order, version)
            if state != "other":
                gives = "gives" if state == "same" else "must first give"
                remark = f"{version.body.proof} {gives} the same output under both versions"
                return Classification("method", remark=remark)
        kept = {item.label for item in lineage.kept_by(version) if item.body.phase == name}
        old = self.old.cells(name)
        cells = [label for label in change.cells or old if label not in kept]
        if kept:
            cells = [label for label in cells if not self.exposure.was_ruled_out(self.old, name, label)]
        remark = f"{name} keeps {plural(len(kept), 'cell')} from before the change" if kept else ""
        if not cells:
            return Classification("method", remark=remark)
        if len(cells) >= len(old) or not old.keys() >= set(cells):
            return self._method(change, Reach.whole(change.node))
        labels = [self.old.labels(name)[label] for label in cells]
        return self._method(change, Reach.of(self._earlier, name, labels))._replace(remark=remark)

    def _reaching(self, change: Change, nodes: Reach) -> Classification:
        """A change of method if anything that the plan already had is reached, and otherwise an extension."""
        if nodes:
            return self._method(change, nodes)
        return _EXTENSION if self.exposure.results(change.node) else _AMENDMENT

    def _method(self, change: Change, nodes: Reach) -> Classification:
        exposure, phase = self.exposure, change.node.name
        known = exposure.results_in(change.node, change.cells)
        crashed = any(not item.gave_results for item in exposure.earlier_attempts(phase))
        if crashed and phase not in known and not self._passes_scores_on(change, known):
            return _REPAIR
        if not known:
            return _AMENDMENT
        flagged = bears_on_a_number(nodes, self._earlier)
        return Classification("method", flagged, nodes, known if flagged else set())

    def _passes_scores_on(self, change: Change, upstream: set[str]) -> bool:
        """If so, a deliberate crash would be a free way to rewrite the step that filters known scores."""
        graphs = (graph for graph in (self.old, self.new) if change.node in graph)
        return any(passes_scores_on(graph, change, upstream) for graph in graphs)

    def _mends_bookkeeping(self, change: Change) -> bool:
        """Before the phase has ever finished: naming the table that it wrote, or unpinning its own file."""
        attempts = self.exposure.earlier_attempts(change.node.name)
        if any(item.status == "done" for item in attempts):
            return False
        if change.field == "table":
            return any(item.status == "bad_table" for item in attempts)
        stopped = (item.result for item in attempts if item.status == "pin_changed")
        written = {
            path for result in stopped if result for path in result.touched if not has_code_suffix(path)
        }
        if change.field == "unpinned":
            added = set(change.after) - set(change.before)
            return bool(added) and all(any(matches(path, [pattern]) for path in written) for pattern in added)
        return change.field == "pins" and change.after is None and change.detail in written

    def _is_arrival(self, change: Change) -> bool:
        """An amendment pins a `file` that has turned up and not been read. That changes no method."""
        if change.field != "pins" or change.before is not None:
            return False
        name = change.node.name
        is_file = self.new.plan.phases[name].kind == "file" == self.old.plan.phases[name].kind
        return is_file and name not in self.exposure.results_in(change.node, change.cells)
