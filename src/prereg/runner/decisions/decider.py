"""Recording all that finished work has made decidable, and the last check before a gate is passed."""

from collections.abc import Callable

from msgspec.structs import replace

from prereg.analyses.estimate import Value
from prereg.audit.evaluator import Evaluator
from prereg.audit.evidence import Computation
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.rows import evidence_keys, verdict_record
from prereg.errors import IntegrityError, PhaseError
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.phase import Expect
from prereg.registry.format.records import Body, DeliveryRecord, EstimateRecord, VerdictRecord
from prereg.runner.decisions.estimates import measure
from prereg.runner.decisions.gaps import find_gaps, tally_key
from prereg.runner.decisions.overlaps import find_overlaps
from prereg.workspace.sharing import share_tables
from prereg.workspace.watcher import Notices, Watcher
from prereg.workspace.workspace import AbsentArtifactError, Workspace


class Decider:
    def __init__(
        self, workspace: Workspace, lineage: str, watcher: Watcher, append: Callable[[Body], object]
    ) -> None:
        self.workspace, self.lineage, self.watcher, self.append = workspace, lineage, watcher, append
        self.notices = Notices(watcher)
        self._computed: dict[str, list[Value]] = {}
        self._confirmed: set[tuple[str, str | None]] = set()

    def settle(self) -> None:
        """Until nothing more follows: a gate that fails for one group settles the phases behind it."""
        while True:
            count = self.workspace.replay().count
            self._settle(self.workspace.lineage_audit(self.lineage))
            if self.workspace.replay().count == count:
                return

    def _settle(self, lineage_audit: LineageAudit) -> None:
        """Shortfalls first, so that no verdict is ever on record without its flag."""
        is_smoke = lineage_audit.lineage.original is not None
        try:
            for name, phase in lineage_audit.plan.phases.items():
                if phase.expect != Expect() and not is_smoke and lineage_audit.current.is_settled(name):
                    self._tally(lineage_audit, name)
        except AbsentArtifactError as error:
            self.notices.problem(error.exit_code, str(error))
            return
        registered = (
            ()
            if is_smoke or not lineage_audit.lineage.attempts
            else lineage_audit.registered_evaluators.values()
        )
        # All are chosen before any is computed, or one could become due whose phase has not been tallied.
        due = [
            (view, task)
            for view in (lineage_audit.current, *registered)
            for name in view.plan.estimates
            if (task := view.computation(name)) and self._is_due(lineage_audit, view, task)
        ]
        for view, task in due:
            if task.key not in self._computed:
                self._measure(lineage_audit, view, task)
        if not is_smoke:
            self._record_verdicts(self.workspace.lineage_audit(self.lineage))

    def _tally(self, lineage_audit: LineageAudit, name: str) -> None:
        if (key := tally_key(lineage_audit.current, name)) not in lineage_audit.lineage.tallies:
            gaps = find_gaps(self.workspace, lineage_audit.current, name)
            self.append(
                DeliveryRecord(
                    version=lineage_audit.lineage.current.record.hash, phase=name, key=key, gaps=gaps
                )
            )

    def _is_due(self, lineage_audit: LineageAudit, view: Evaluator, task: Computation) -> bool:
        """An estimate waits for its whole phase, whose delivery is checked first."""
        if task.key in lineage_audit.lineage.measured or task.key in self._computed:
            return False
        runnable = view is lineage_audit.current or task.can_run_under(lineage_audit.plan)
        is_whole = all(map(view.is_settled, task.tables))
        is_replaced = (
            view is not lineage_audit.current
            and not all(
                lineage_audit.current.is_settled(name)
                for name in task.tables
                if name in lineage_audit.plan.phases
            )
            and bool(task.withheld)
        )
        return runnable and bool(task.tables) and is_whole and not is_replaced

    def _measure(self, lineage_audit: LineageAudit, view: Evaluator, task: Computation) -> None:
        try:
            values = self._computed[task.key] = measure(self.workspace, lineage_audit, task)
        except PhaseError as error:
            if view is lineage_audit.current:
                self.notices.problem(error.exit_code, str(error))
            return
        version = lineage_audit.lineage.current.record.hash
        body = EstimateRecord(version=version, estimate=task.name, key=task.key, values=values)
        if not lineage_audit.lineage.original:
            # A first output may be from any version, so each must allow it to be published.
            versions = (
                [lineage_audit.lineage.current]
                if view is lineage_audit.current
                else lineage_audit.lineage.versions
            )
            graphs = [version.graph for version in versions]
            overlaps = find_overlaps(self.workspace, lineage_audit, task)
            shared = (share_tables(self.workspace, graphs, *tables) for tables in task.tables.items())
            body = replace(body, overlaps=overlaps, shared=[name for names in shared for name in names])
        self.append(body)

    def _record_verdicts(self, lineage_audit: LineageAudit) -> None:
        for gate in lineage_audit.plan.gates:
            verdict = lineage_audit.current.verdict(Node(GATES, gate))
            if verdict.working is not None and verdict_record(lineage_audit, gate) is None:
                self.append(
                    VerdictRecord(
                        version=lineage_audit.lineage.current.record.hash,
                        gate=gate,
                        verdict=verdict.verdict,
                        working=verdict.working,
                        evidence=evidence_keys(lineage_audit, gate),
                    )
                )
                self.watcher.decided(gate, verdict.verdict)

    def confirm(self, lineage_audit: LineageAudit, gate: str) -> None:
        """Hold the database's verdict against the ledger's, and a recorded pass against the tables."""
        verdict, record = lineage_audit.current.gate(gate), verdict_record(lineage_audit, gate)
        if (gate, record) in self._confirmed:
            return
        if self.workspace.database.gate(self.workspace.engine, lineage_audit.name, gate) != (verdict, record):
            self.workspace.rebuild_database()  # the ledger wins
        if "passed" in (verdict, *lineage_audit.current.verdict(Node(GATES, gate)).groups.values()):
            self._recompute(lineage_audit, gate)
        self._confirmed.add((gate, record))

    def _recompute(self, lineage_audit: LineageAudit, gate: str) -> None:
        """Anyone can write a well-hashed record, so an earlier run's numbers open no gate unchecked."""
        node = Node(GATES, gate)
        for name in lineage_audit.graph.estimates_read(node):
            if (task := lineage_audit.current.computation(name)) and task.key not in self._computed:
                try:
                    self._computed[task.key] = measure(self.workspace, lineage_audit, task)
                except AbsentArtifactError:
                    self.notices.warning(
                        f"The table behind {name} is not on this machine, so its record is taken as it is."
                    )
        recorded, found = (
            lineage_audit.current.verdict(node),
            lineage_audit.current.with_values(self._computed).verdict(node),
        )
        if (found.verdict, found.groups) != (recorded.verdict, recorded.groups):
            raise IntegrityError(
                f"The ledger has a pass of {gate}, but its tables give {found.verdict}. "
                "Run `prereg verify --recompute`."
            )
