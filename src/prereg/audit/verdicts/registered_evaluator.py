"""The verdicts as registered, which nothing that happens later may move or take back."""

from collections.abc import Callable, Iterator

from prereg.analyses.estimate import Value
from prereg.analyses.rules.syntax import Group
from prereg.audit.plans.renames import Renames
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.evidence import Computation, partition
from prereg.audit.verdicts.outputs import FirstOutputs
from prereg.audit.verdicts.registered_plan import RegisteredPlan
from prereg.ledger.order import CausalOrder
from prereg.registry.format.cells import Labels, labels_as_text
from prereg.registry.format.graph import GATES, PHASES, Graph, Node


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
        self._waits, self._current, self._evaluator_of = plan.waits, current, evaluator_of
        self._history, self._first, self._order = plan.history, outputs, order
        self._renames = renames
        self._bases: dict[str, Computation | None] = {}

    def gates_above(self, node: Node) -> list[str]:
        return self._waits[node] if node in self._waits else super().gates_above(node)

    def blocking_verdict(self, gate: str, labels: Labels) -> str | None:
        return next(
            (found for _, found in self._evaluator_of(Node(GATES, gate)).not_passed(gate, labels)), None
        )

    def _is_held(self, phase: str, label: str) -> bool:
        if self._was_dropped(phase, label):
            return True
        return self._current.is_held(self._renames.latest(PHASES, phase), label) or super()._is_held(
            phase, label
        )

    def _was_dropped(self, phase: str, label: str) -> bool:
        name = self._renames.latest(PHASES, phase)
        return name not in self._current.plan.phases or label not in self._current.graph.cells(name)

    def _never_run(self, decision: Node) -> list[str]:
        names = []
        for leaf in self.graph.leaves(decision):
            for label in self.graph.cells_admitted(leaf):
                if self._was_dropped(leaf.source, label) and label not in self.outputs.finished(leaf.source):
                    names.append(f"{leaf.source}[{label}]" if label else leaf.source)
        return list(dict.fromkeys(names))

    def _was_skipped(self, hypothesis: Node, gate: str) -> bool:
        """Whether the study went on to this hypothesis's data with a registered gate still undecided."""
        return bool(self.overrides(gate)) or gate not in self._current.gates_above(hypothesis)

    def _basis(self, name: str) -> Computation | None:
        if (own := self.computation(name)) and own.key in self.lineage.measured:
            return own
        if name not in self._bases:
            self._bases[name] = next(self._earlier_tasks(name), own)
        return self._bases[name]

    def _earlier_tasks(self, name: str) -> Iterator[Computation]:
        """The estimate as registered, each time that it was computed, latest first."""
        for record, measured in reversed(self.lineage.measured.values()):
            graph = self._history.get(measured.version)
            if measured.estimate == name and graph and self._only_gained_groups(name, graph):
                task = self._task(name, graph, self._first.before(record.hash, self._order), lambda *_: True)
                if task and task.key == measured.key:
                    yield task

    def _only_gained_groups(self, name: str, earlier: Graph) -> bool:
        then, now = earlier.plan.estimates.get(name), self.plan.estimates.get(name)
        if not (then and now and now.by) or now.family or now.source not in self.lineage.attempts:
            return False
        return all(
            leaf in now.leaves() and partition(earlier, leaf).items() <= partition(self.graph, leaf).items()
            for leaf in then.leaves()
        )

    def _awaited(self, name: str) -> list[Value]:
        if self._basis(name) is self.computation(name):
            return []
        known = [labels_as_text(value.group) for value in super()._measured(name) or ()]
        groups = self.plan.groups(self.plan.estimates[name]) or ()
        return [Value(group=group) for group in groups if labels_as_text(group) not in known]

    def _measured(self, name: str) -> list[Value] | None:
        values = super()._measured(name)
        return values and [*values, *self._awaited(name)]

    def _is_awaited(self, decision: Node, group: Group) -> bool:
        names = self.graph.estimates_read(decision) if group else ()
        awaited = (value.group for name in names for value in self._awaited(name))
        return any(tuple(labels_as_text(labels).values()) == group for labels in awaited)

    def _has_finished(self, phase: str) -> bool:
        """As it was listed by some entry that ran it."""
        finished = self.outputs.finished(phase).keys() if phase in self.plan.phases else set()
        return super()._has_finished(phase) or any(
            finished >= item.version.graph.cells(item.body.phase).keys()
            for item in self.lineage.attempts_of(phase)
        )
