"""What the cells of a paid phase can spend, held against its caps before any of them starts."""

from collections import Counter
from collections.abc import Iterable

from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import PhaseError
from prereg.registry.phases.job import Job
from prereg.runner.attempts.inputs import OutputFinder
from prereg.runner.worker_client import order_for
from prereg.words import listing
from prereg.workspace.workspace import Workspace


class Costs:
    """Each cell is counted once."""

    def __init__(self, workspace: Workspace, folder_of: OutputFinder) -> None:
        self._books, self._folder_of = workspace, folder_of
        self._known: dict[str, dict[str, int]] = {}

    def of(self, lineage_audit: LineageAudit, name: str, labels: Iterable[str]) -> dict[str, int]:
        """Of those among these cells whose inputs exist."""
        from prereg.registry.phases.entry_points import phase_type, restore
        from prereg.registry.phases.phase_type import PhaseType

        phase, total = lineage_audit.plan.phases[name], Counter[str]()
        for label in labels if phase_type(phase.source).cost is not PhaseType.cost else ():
            if (job := lineage_audit.latest.job(name, label)) and label not in phase.adopted:
                if job not in self._known:
                    order = order_for(self._books, self._folder_of, lineage_audit, name, label)
                    self._known[job] = restore(order.uses, order.options).cost(Job(order))
                total.update(self._known[job])
        return dict(total)

    def excess(self, lineage_audit: LineageAudit, name: str, label: str) -> str | None:
        """Why the phase may not start, if its cells together could pass a cap."""
        from prereg.registry.phases.entry_points import restore

        phase = lineage_audit.plan.phases[name]
        caps = restore(phase.source, phase.options_of(label)).caps()
        cost = self.of(lineage_audit, name, lineage_audit.graph.cells(name)) if caps else {}
        units = [unit for unit in caps if cost.get(unit, 0) > caps[unit]]
        over = [f"{cost[unit]:,} {unit}, and the cap is {caps[unit]:,}" for unit in units]
        return f"it would take up to {listing(over)}" if over else None

    def check(self, lineage_audit: LineageAudit, name: str, label: str) -> None:
        if excess := self.excess(lineage_audit, name, label):
            raise PhaseError(f"{name} was not started: {excess}. Raising a cap is an unflagged amendment.")
