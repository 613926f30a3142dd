"""The verdicts of a simulated study, from the same code that decides a real one."""

from typing import Any, cast

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.ruling import Ruling, decide_without_working
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.stages import Inputs
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import Graph, Node

EstimateValues = dict[str, list[Value]]
"""One study's estimates by name, each with a value for every group."""


class SimulatedEvaluator(Evaluator):
    """The verdicts of a study that ran to its end and gave these estimates.

    With `ignore_gates`, every gate counts as overridden, so that a hypothesis is decided whatever they say.
    """

    def __init__(self, graph: Graph, values: EstimateValues, *, ignore_gates: bool = False) -> None:
        # There is no lineage and no output. Each method that would read them is replaced below.
        super().__init__(cast(Any, None), graph, cast(Any, None))
        self._values = values
        self._ignore_gates = ignore_gates

    def overrides(self, gate: str) -> list[Labels]:
        # An override of the empty cell covers every cell.
        return [{}] if self._ignore_gates else []

    def withheld(self, decision: Node) -> list[Labels]:
        return []

    def is_stopped(self) -> bool:
        return False

    def without_dropped_groups(self, estimate: Estimate) -> Estimate:
        return estimate  # The simulated values pool every group, so a group that fails leaves them untested.

    def _decide(self, rule: str, evidence: Inputs) -> Ruling:
        return decide_without_working(rule, evidence)

    def _needs_every_outcomes_data(self) -> bool:
        return False

    def _has_finished(self, phase: str) -> bool:
        return True

    def _measured(self, name: str) -> list[Value] | None:
        return self._values.get(name)
