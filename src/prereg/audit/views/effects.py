"""What each deviation did to a verdict by itself, apart from those before and after it.

| Deviation                 | Before                  | After                               |
|---------------------------|-------------------------|-------------------------------------|
| An amendment              | The plan that it amends | Its own plan, on the same records   |
| A rerun, override or void | The records before it   | The records with it, under one plan |

Either way the records end at the next rerun, override or void, which answers for what it changes.
Other deviations, such as a shortfall, cast doubt on a verdict and turn none.
"""

from copy import copy

from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Lineage, Version
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.gates import Verdict
from prereg.registry.format.graph import Node


class Effects:
    """The verdicts on either side of each of one lineage's deviations. It keeps its answers."""

    def __init__(self, lineage_audit: LineageAudit) -> None:
        self._audit = lineage_audit
        self._position = lineage_audit.replay.order.position
        self._versions = lineage_audit.history.versions
        self._evaluators: dict[tuple[str, int | None], Evaluator] = {}
        lineage = lineage_audit.lineage
        acts = {record.hash for record, _ in (*lineage.overrides, *lineage.voids)}
        acts.update(rerun.record.hash for rerun in lineage_audit.reruns.found if rerun.flagged)
        self._acts = sorted(map(self._position, acts))
        """The place in the ledger of each rerun, override and void."""

    def of(self, deviation: Deviation, decision: Node) -> tuple[Verdict, Verdict] | None:
        """Return a decision's verdict without a deviation and with it, or None if that can turn none."""
        place = self._position(deviation.record.hash)
        end = next((act for act in self._acts if act > place), None)
        so_far = [version for version in self._versions if self._position(version.record.hash) <= place]
        if deviation.changes and len(so_far) > 1:
            return self._verdict(decision, so_far[-2], end), self._verdict(decision, so_far[-1], end)
        if place in self._acts:
            return self._verdict(decision, so_far[-1], place), self._verdict(decision, so_far[-1], end)
        return None

    def _verdict(self, decision: Node, version: Version, end: int | None) -> Verdict:
        """Return a verdict under one version, on the records before the place `end`, or on all."""
        key = (version.record.hash, end)
        if key not in self._evaluators:
            lineage = self._audit.lineage if end is None else self._lineage_before(end)
            graph = lineage.graph_as_recorded(version.record.hash)
            self._evaluators[key] = Evaluator.latest(lineage, graph, self._audit.late_groups)
        evaluator = self._evaluators[key]
        for name in self._audit.history.renames.all_names(*decision):
            if Node(decision.section, name) in evaluator.graph:
                return evaluator.verdict(Node(decision.section, name))
        return Verdict("removed")

    def _lineage_before(self, end: int) -> Lineage:
        """Return the lineage less the attempts, overrides, voids and stops from one place onwards."""
        whole = self._audit.lineage
        lineage = copy(whole)
        lineage.attempts = {}
        for attempt in whole.all_attempts():
            if self._position(attempt.since) < end:
                lineage.add(attempt)
        lineage.overrides = [item for item in whole.overrides if self._position(item[0].hash) < end]
        lineage.voids = [item for item in whole.voids if self._position(item[0].hash) < end]
        lineage.voided = {digest for _, void in lineage.voids for digest in void.attempts}
        lineage.stops = [item for item in whole.stops if self._position(item[0].hash) < end]
        return lineage
