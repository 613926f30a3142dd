"""Carrying a plan out: each phase in order, with gates decided in between, here and nowhere else."""

from __future__ import annotations

from prereg.artifacts.tables.files.folders import table_files
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.progress import VOID, blockers, is_held_only_by_its_void
from prereg.errors import Exit
from prereg.ledger.record import Record
from prereg.registry.format.placeholders import fill
from prereg.registry.format.records import Body
from prereg.runner.attempts.closing import Closer
from prereg.runner.attempts.costs import Costs
from prereg.runner.attempts.inputs import Inputs
from prereg.runner.decisions.decider import Decider
from prereg.runner.executors.base import Executor, Serial
from prereg.runner.pin_checks import check_before_running
from prereg.runner.run_record import describe_run
from prereg.runner.scheduling import Overtaken, Schedule
from prereg.runner.selection import Selection, check_settled
from prereg.runner.worker_client import check_installed
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import Workspace

_PRECEDENCE = (Exit.INTEGRITY, Exit.USAGE, Exit.PHASE, Exit.GATE)


def check_ready(workspace: Workspace, lineage_audit: LineageAudit, selection: Selection) -> None:
    selection.check(lineage_audit)
    check_settled(lineage_audit)
    check_before_running(workspace.store, lineage_audit, selection.chosen(lineage_audit), selection.reruns)


class Runner:
    def __init__(
        self,
        workspace: Workspace,
        lineage: str,
        selection: Selection,
        watcher: Watcher,
        executor: Executor | None = None,
    ) -> None:
        self.workspace, self.lineage, self.selection, self.watcher = workspace, lineage, selection, watcher
        self.decider = Decider(workspace, lineage, watcher, self.append)
        self.notices = self.decider.notices
        self.attempted: set[tuple[str, str, str | None]] = set()
        self.executor, self.closer = executor or Serial(watcher), Closer(watcher, self.append)
        self.inputs = Inputs(workspace, self.notices.warning, lasting=self.executor.outlives_the_run)
        self.costs = Costs(workspace, self.inputs.output)
        self.has_news = False
        self.last_record: Record | None = None
        self.chosen: dict[str, dict[str, None]] = {}
        self._opening: Body | None = None
        self._opened = False

    def lineage_audit(self) -> LineageAudit:
        return self.workspace.lineage_audit(self.lineage)

    def run(self) -> Exit:
        try:
            while True:
                try:
                    self._run_phases()
                    return self._exit_code()
                except Overtaken:
                    continue
        finally:
            self.inputs.clean_up()
            self.last_record = self.workspace.ledger.last_of_run
            self.workspace.ledger.close_run()

    def decide(self) -> None:
        """Record what the finished cells give, and start none."""
        try:
            self.decider.settle()
        finally:
            self.workspace.ledger.close_run()

    def _run_phases(self) -> None:
        lineage_audit = self.lineage_audit()
        check_ready(self.workspace, lineage_audit, self.selection)
        self.decider.settle()
        self.chosen = {
            name: dict.fromkeys(labels) for name, labels in self.selection.chosen(lineage_audit).items()
        }
        self._check_installed(lineage_audit)
        # A proof may come later in the plan than the phases that wait for it.
        passes = 2 if any(version.body.proof for version in lineage_audit.lineage.versions) else 1
        for name in [*self.chosen] * passes:
            if self.lineage_audit().lineage.current.record.hash != lineage_audit.lineage.current.record.hash:
                raise Overtaken
            self.has_news = False
            Schedule(self, name).run()
            if self.has_news:
                self.decider.settle()

    def _check_installed(self, lineage_audit: LineageAudit) -> None:
        """Fail now, rather than hours in."""
        for name in (name for name in self.chosen if lineage_audit.plan.phases[name].kind == "uses"):
            if due := [label for label in self.chosen[name] if self.is_wanted(lineage_audit, name, label)]:
                check_installed(lineage_audit, name, due)

    def is_ready(self, lineage_audit: LineageAudit, name: str, label: str) -> bool:
        if lineage_audit.latest.job(name, label) is None or not self.is_wanted(lineage_audit, name, label):
            return False
        if not blockers(lineage_audit, name, label):
            return True
        return name in self.selection.reruns and is_held_only_by_its_void(lineage_audit, name, label)

    def is_wanted(self, lineage_audit: LineageAudit, name: str, label: str) -> bool:
        phase = lineage_audit.plan.phases[name]
        if (name, label, lineage_audit.latest.job(name, label)) in self.attempted:
            return False
        kept = lineage_audit.latest.rereadable(name, label)
        if label in phase.adopted:
            return kept is not None
        if phase.kind == "file" and not (kept and kept.status == "done" and lineage_audit.has_output(kept)):
            cell = lineage_audit.graph.cells(name)[label]
            if not (
                phase.pins_its_file(label, cell) or table_files(self.workspace.root, fill(phase.source, cell))
            ):
                return False
        return name in self.selection.reruns or lineage_audit.latest.result(name, label) is None

    def describe(self) -> Body:
        self._opening = self._opening or describe_run(self.workspace, self.lineage_audit().lineage)
        return self._opening

    def open(self) -> None:
        """The run file begins with the first thing to record, so a run with nothing to do leaves no trace."""
        if not self._opened:
            self.workspace.append(self.describe())
            self._opened = True

    def append(self, body: Body) -> Record:
        self.open()
        return self.workspace.append(body)

    def _exit_code(self) -> Exit:
        lineage_audit = self.lineage_audit()
        view, codes = lineage_audit.current, set(self.notices.codes)
        shut = {view.blocking_verdict(gate, {}) for gate in lineage_audit.plan.gates}
        shut.update(view.anchors_out_of_scale().values())
        if shut - {None, "pending"} and not lineage_audit.lineage.original:
            codes.add(Exit.GATE)
        for name, labels in self.chosen.items():
            for label in labels:
                is_left = lineage_audit.latest.result(name, label) is None
                held = (
                    blockers(lineage_audit, name, label) if is_left or name in self.selection.reruns else {}
                )
                if lineage_audit.lineage.original and held:
                    continue  # a smoke run is not expected to get past a gate
                if set(held.values()) - {VOID}:
                    codes.add(Exit.GATE)
                elif is_left and not held:
                    codes.add(Exit.PHASE)
        return next((code for code in _PRECEDENCE if code in codes), Exit.OK)
