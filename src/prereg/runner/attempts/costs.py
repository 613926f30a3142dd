"""What the cells of a paid phase can spend, held against its caps before any of them starts."""

from collections import Counter
from collections.abc import Iterable

from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import PhaseError
from prereg.registry.phases.job import Job
from prereg.runner.attempts.inputs import OutputFinder
from prereg.runner.attempts.requests import awaits_a_choice, build_request, settings_of
from prereg.words import listing
from prereg.workspace.workspace import Workspace


class Costs:
    """Asks phase types what their cells can cost. That reads the inputs, so each job is asked once."""

    def __init__(self, workspace: Workspace, folder_of: OutputFinder) -> None:
        self._workspace = workspace
        self._folder_of = folder_of
        self._cost_by_job: dict[str, dict[str, int]] = {}

    def of(self, lineage_audit: LineageAudit, name: str, labels: Iterable[str]) -> dict[str, int]:
        """Return the most that these cells can spend, by unit. Those that lack their inputs are left out."""
        from prereg.registry.phases.entry_points import phase_type, restore_phase
        from prereg.registry.phases.phase_type import PhaseType

        phase = lineage_audit.plan.phases[name]
        is_free = phase_type(phase.source).cost is PhaseType.cost
        if is_free:
            return {}
        total = Counter[str]()
        for label in labels:
            job = lineage_audit.latest.job(name, label)
            if not job or label in phase.adopted:
                continue
            if job not in self._cost_by_job:
                request = build_request(self._workspace, self._folder_of, lineage_audit, name, label)
                self._cost_by_job[job] = restore_phase(request.uses, request.options).cost(Job(request))
            total.update(self._cost_by_job[job])
        return dict(total)

    def excess(self, lineage_audit: LineageAudit, name: str, label: str) -> str | None:
        """Say how all of a phase's cells together could pass the caps that this cell has, or return None."""
        from prereg.registry.phases.entry_points import restore_phase

        phase = lineage_audit.plan.phases[name]
        if awaits_a_choice(lineage_audit, name, label):
            return None  # It is asked again before it starts.
        caps = restore_phase(phase.source, settings_of(lineage_audit, name, label)).caps()
        if not caps:
            return None
        cost = self.of(lineage_audit, name, lineage_audit.graph.cells(name))
        excesses = []
        for unit, cap in caps.items():
            if cost.get(unit, 0) > cap:
                excesses.append(f"{cost[unit]:,} {unit}, and the cap is {cap:,}")
        return f"it would take up to {listing(excesses)}" if excesses else None

    def check(self, lineage_audit: LineageAudit, name: str, label: str) -> None:
        """Raise PhaseError if the phase could pass a cap."""
        if excess := self.excess(lineage_audit, name, label):
            raise PhaseError(f"{name} was not started: {excess}. Raising a cap is an unflagged amendment.")
