"""The verdicts as registered, which nothing that happens later may move or take back."""

from collections.abc import Callable

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.syntax import Group
from prereg.audit.plans.renames import Renames, estimate_with_names
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.evidence import Computation, Digests, partition
from prereg.audit.verdicts.outputs import FirstOutputs
from prereg.audit.verdicts.registered_plan import RegisteredPlan
from prereg.ledger.order import CausalOrder
from prereg.registry.format.cells import Labels, cell_name, labels_as_text
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node


class RegisteredEvaluator(Evaluator):
    """Only a pass opens a gate, and only a pass of the gate as it was itself registered.

    While cells that were added or unblocked have yet to run, the other groups keep the values that they had.
    """

    def __init__(
        self,
        plan: RegisteredPlan,
        outputs: FirstOutputs,
        current: Evaluator,
        evaluator_of: Callable[[Node], Evaluator],
        order: CausalOrder,
        renames: Renames,
    ) -> None:
        super().__init__(outputs.lineage, plan.graph, outputs, current._late)
        self._rulings = current._rulings
        self._registered = plan
        self._first_outputs = outputs
        self._current = current
        self._evaluator_of = evaluator_of
        self._order = order
        self._renames = renames

    def _forget(self) -> None:
        super()._forget()
        self._bases: dict[str, Computation | None] = {}

    def gates_above(self, node: Node) -> list[str]:
        waits = self._registered.waits
        return waits[node] if node in waits else super().gates_above(node)

    def blocking_verdict(self, gate: str, labels: Labels) -> str | None:
        shut = self._evaluator_of(Node(GATES, gate)).not_passed(gate, labels)
        return shut[0][1] if shut else None

    def _is_held(self, phase: str, label: str) -> bool:
        if self._was_dropped(phase, label) or super()._is_held(phase, label):
            return True
        return self._current.is_held(self._renames.latest(PHASES, phase), label)

    def _was_dropped(self, phase: str, label: str) -> bool:
        name = self._renames.latest(PHASES, phase)
        return name not in self._current.plan.phases or label not in self._current.graph.cells(name)

    def _never_run(self, decision: Node) -> list[str]:
        names = []
        for leaf in self.graph.leaves(decision):
            for label in self.graph.cells_admitted(leaf):
                if self._was_dropped(leaf.source, label) and label not in self.outputs.finished(leaf.source):
                    names.append(cell_name(leaf.source, label))
        return list(dict.fromkeys(names))

    def _was_skipped(self, hypothesis: Node, gate: str) -> bool:
        return bool(self._current.overrides(gate)) or gate not in self._current.gates_above(hypothesis)

    def _key(self, name: str, estimate: Estimate, digests: Digests, *other_inputs: object) -> str:
        """Return the key of a computation's record, which may have been made after its parts were renamed.

        A key holds the names of the estimate and of its phases, so each version's names are tried.
        """
        for naming in self._renames.spellings():
            key = super()._key(
                naming(ESTIMATES, name),
                estimate_with_names(estimate, naming),
                {naming(PHASES, phase): cells for phase, cells in digests.items()},
                *other_inputs,
            )
            if key in self.lineage.measured:
                return key
        return super()._key(name, estimate, digests, *other_inputs)

    def _basis(self, name: str) -> Computation | None:
        own = self.computation(name)
        if own and own.key in self.lineage.measured:
            return own
        if name not in self._bases:
            self._bases[name] = self._earlier_computation(name) or own
        return self._bases[name]

    def _earlier_computation(self, name: str) -> Computation | None:
        """Return the last time that an estimate was computed as registered, when it had fewer groups."""
        for record, measured in reversed(self.lineage.measured.values()):
            graph = self._registered.history.get(measured.version)
            if measured.estimate == name and graph and self._only_gained_groups(name, graph):
                outputs = self._first_outputs.before(record.hash, self._order)
                computation = self._computation_on(name, graph, outputs, is_held=lambda *_: True)
                if computation and computation.key == measured.key:
                    return computation
        return None

    def _only_gained_groups(self, name: str, earlier: Graph) -> bool:
        then = earlier.plan.estimates.get(name)
        now = self.plan.estimates.get(name)
        if not (then and now and now.by) or now.family or now.source not in self.lineage.attempts:
            return False
        for leaf in then.leaves():
            if leaf not in now.leaves():
                return False
            if not partition(earlier, leaf).items() <= partition(self.graph, leaf).items():
                return False
        return True

    def _awaited(self, name: str) -> list[Value]:
        """Return an unknown value for each group that an estimate has gained since it was last computed."""
        if self._basis(name) is self.computation(name):
            return []
        known = [labels_as_text(value.group) for value in super()._measured(name) or ()]
        groups = self.plan.groups(self.plan.estimates[name]) or ()
        return [Value(group=group) for group in groups if labels_as_text(group) not in known]

    def _measured(self, name: str) -> list[Value] | None:
        values = super()._measured(name)
        return values and [*values, *self._awaited(name)]

    def _is_awaited(self, decision: Node, group: Group) -> bool:
        if not group:
            return False
        for name in self.graph.estimates_read(decision):
            if any(tuple(labels_as_text(value.group).values()) == group for value in self._awaited(name)):
                return True
        return False

    def _has_finished(self, phase: str) -> bool:
        """Return whether a phase has finished all the cells that it had under some entry which ran it."""
        if super()._has_finished(phase):
            return True
        finished = self.outputs.finished(phase).keys()
        attempts = self.lineage.attempts_of(phase)
        return any(finished >= attempt.version.graph.cells(attempt.body.phase).keys() for attempt in attempts)
