"""Recording all that finished work has made decidable, and the last check before a gate is passed."""

from collections.abc import Callable

from msgspec.structs import replace

from prereg.analyses.estimate import Value
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.evidence import Computation
from prereg.audit.views.rows import evidence_keys, verdict_record
from prereg.errors import IntegrityError, PhaseError
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.phase import Expect
from prereg.registry.format.records import Body, DeliveryRecord, EstimateRecord, VerdictRecord
from prereg.runner.comparisons import missing_comparisons
from prereg.runner.decisions.copied_tables import CopySearch
from prereg.runner.decisions.estimates import measure
from prereg.runner.decisions.gaps import find_gaps, tally_key
from prereg.runner.decisions.overlaps import OverlapSearch
from prereg.workspace.sharing import share_tables
from prereg.workspace.watcher import Notices, Watcher
from prereg.workspace.workspace import AbsentArtifactError, Workspace


class Decider:
    """Computes the estimates of one lineage, each at most once, and records what follows from them."""

    def __init__(
        self, workspace: Workspace, lineage: str, watcher: Watcher, append: Callable[[Body], object]
    ) -> None:
        self._workspace = workspace
        self._lineage = lineage
        self._watcher = watcher
        self._append = append
        self.notices = Notices(watcher)
        self._computed: dict[str, list[Value]] = {}
        """The values that this process has computed itself, by the key of their computation."""
        self._has_compared = False
        self._confirmed: set[tuple[str, str | None]] = set()
        """Each gate that has been confirmed, with the hash of the record of its verdict."""

    def settle(self) -> None:
        """Record all that can be decided, until nothing more follows.

        One round is not enough: a gate that fails for one group settles the phases behind it.
        """
        if not self._has_compared:
            self._has_compared = True
            for comparison in missing_comparisons(
                self._workspace, self._workspace.lineage_audit(self._lineage)
            ):
                self._append(comparison)
        while True:
            count_before = self._workspace.replay().count
            self._settle_once(self._workspace.lineage_audit(self._lineage))
            if self._workspace.replay().count == count_before:
                return

    def _settle_once(self, lineage_audit: LineageAudit) -> None:
        if lineage_audit.lineage.original:  # Smoke runs and reproductions record only estimates.
            self._record_estimates(lineage_audit)
            return
        try:
            # Shortfalls come first, so that no verdict is ever on record without its flag.
            self._record_deliveries(lineage_audit)
        except AbsentArtifactError as error:
            self.notices.problem(error.exit_code, str(error))
            return
        self._record_estimates(lineage_audit)
        self._record_verdicts(self._workspace.lineage_audit(self._lineage))

    def _record_deliveries(self, lineage_audit: LineageAudit) -> None:
        """Record how each settled phase that has an `expect` met it, unless that is on record."""
        evaluator = lineage_audit.current
        for name, phase in lineage_audit.plan.phases.items():
            if phase.expect == Expect() or not evaluator.is_settled(name):
                continue
            key = tally_key(evaluator, name)
            if key not in lineage_audit.lineage.tallies:
                gaps = find_gaps(self._workspace, evaluator, name)
                version = lineage_audit.lineage.current.record.hash
                self._append(DeliveryRecord(version=version, phase=name, key=key, gaps=gaps))

    def _record_estimates(self, lineage_audit: LineageAudit) -> None:
        """Record the estimates that are due, under the current plan and under each plan as registered."""
        evaluators = [lineage_audit.current]
        if lineage_audit.lineage.attempts and not lineage_audit.lineage.original:
            evaluators += lineage_audit.registered_evaluators.values()

        # All are chosen before any is computed, or one could become due whose delivery is not on record.
        due = []
        for evaluator in evaluators:
            for name in evaluator.plan.estimates:
                computation = evaluator.computation(name)
                if computation and self._is_due(lineage_audit, evaluator, computation):
                    due.append((evaluator, computation))
        for evaluator, computation in due:
            if computation.key not in self._computed:  # Two plans often need the very same numbers.
                self._record_estimate(
                    lineage_audit, computation, is_current=evaluator is lineage_audit.current
                )

    def _is_due(self, lineage_audit: LineageAudit, evaluator: Evaluator, computation: Computation) -> bool:
        if computation.key in lineage_audit.lineage.measured or computation.key in self._computed:
            return False
        # An estimate waits for its whole phase, whose delivery is checked first.
        if not computation.tables or not all(map(evaluator.is_settled, computation.tables)):
            return False
        if evaluator is lineage_audit.current:
            return True
        if not computation.can_run_under(lineage_audit.plan):
            return False
        if not computation.withheld:
            return True
        # The current plan may yet run the cells that were blocked under the registered one.
        still_planned = [name for name in computation.tables if name in lineage_audit.plan.phases]
        return all(map(lineage_audit.current.is_settled, still_planned))

    def _record_estimate(
        self, lineage_audit: LineageAudit, computation: Computation, *, is_current: bool
    ) -> None:
        try:
            values = measure(self._workspace, lineage_audit, computation)
        except PhaseError as error:
            if is_current:  # The user can do nothing about the estimate of an earlier plan.
                self.notices.problem(error.exit_code, str(error))
            return
        self._computed[computation.key] = values

        lineage = lineage_audit.lineage
        body = EstimateRecord(
            version=lineage.current.record.hash, estimate=computation.name, key=computation.key, values=values
        )
        if not lineage.original:
            # A first output may be from any version, so each must allow it to be published.
            versions = [lineage.current] if is_current else lineage_audit.history.lineage.versions
            graphs = [version.graph for version in versions]
            shared: list[str] = []
            for phase, tables in computation.tables.items():
                shared += share_tables(self._workspace, graphs, phase, tables)
            self._append_with_overlaps(replace(body, shared=shared), computation)
        else:
            self._append(body)

    def _append_with_overlaps(self, body: EstimateRecord, computation: Computation) -> None:
        """Append an estimate with its matches among all the records before it, where a verifier will look."""

        def searched(lineage_audit: LineageAudit) -> EstimateRecord:
            search = OverlapSearch(self._workspace, lineage_audit)
            overlaps = search.find(computation) + CopySearch(self._workspace, lineage_audit).find(computation)
            return replace(body, overlaps=overlaps, unsearched=sorted(search.absent))

        # A search can be long, so the lock is held for one only if another process has appended meanwhile.
        before = self._workspace.lineage_audit(self._lineage)
        record = searched(before)
        with self._workspace.ledger.lock():
            now = self._workspace.lineage_audit(self._lineage)
            self._append(record if now is before else searched(now))

    def _record_verdicts(self, lineage_audit: LineageAudit) -> None:
        for gate in lineage_audit.plan.gates:
            verdict = lineage_audit.current.verdict(Node(GATES, gate))
            if verdict.working is None or verdict_record(lineage_audit, gate) is not None:
                continue
            body = VerdictRecord(
                version=lineage_audit.lineage.current.record.hash,
                gate=gate,
                verdict=verdict.verdict,
                working=verdict.working,
                evidence=evidence_keys(lineage_audit, gate),
            )
            self._append(body)
            self._watcher.decided(gate, verdict.verdict)

    def confirm(self, lineage_audit: LineageAudit, gate: str) -> None:
        """Hold the database's verdict against the ledger's, and a recorded pass against its tables.

        A database that differs is rebuilt. A pass that the tables do not give raises IntegrityError.
        """
        verdict = lineage_audit.current.verdict(Node(GATES, gate))
        record = verdict_record(lineage_audit, gate)
        if (gate, record) in self._confirmed:
            return
        workspace = self._workspace
        if workspace.database.gate(workspace.engine, lineage_audit.name, gate) != (verdict.verdict, record):
            workspace.rebuild_database()
        if "passed" in (verdict.verdict, *verdict.groups.values()):
            self._check_pass(lineage_audit, gate)
        self._confirmed.add((gate, record))

    def _check_pass(self, lineage_audit: LineageAudit, gate: str) -> None:
        """Decide a gate again from its tables, since anyone can write a well-hashed record of a pass."""
        node = Node(GATES, gate)
        for name in lineage_audit.graph.estimates_read(node):
            computation = lineage_audit.current.computation(name)
            if not computation or computation.key in self._computed:
                continue
            try:
                self._computed[computation.key] = measure(self._workspace, lineage_audit, computation)
            except AbsentArtifactError:
                self.notices.warning(
                    f"The table behind {name} is not on this machine, so its record is taken as it is."
                )

        recorded = lineage_audit.current.verdict(node)
        recomputed = lineage_audit.current.with_values(self._computed).verdict(node)
        if (recomputed.verdict, recomputed.groups) != (recorded.verdict, recorded.groups):
            raise IntegrityError(
                f"The ledger has a pass of {gate}, but its tables give {recomputed.verdict}. "
                "Run `prereg verify --recompute`."
            )
