"""One `prereg run`: each phase in order, with estimates and gates decided in between."""

from collections.abc import Iterable

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.readiness import cell_blockers
from prereg.errors import Exit
from prereg.ledger.record import Record
from prereg.runner.attempts.requests import check_installed
from prereg.runner.executors.base import Executor
from prereg.runner.executors.serial import SerialExecutor
from prereg.runner.file_checks import FileChecks
from prereg.runner.run_state import RunState
from prereg.runner.scheduling import Schedule
from prereg.runner.sealing import describe_spent
from prereg.runner.selection import Selection, check_settled
from prereg.runner.starting import Overtaken
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import Workspace

_EXIT_PRECEDENCE = (Exit.INTEGRITY, Exit.USAGE, Exit.PHASE, Exit.GATE)
"""A run that has met several kinds of trouble exits with the first of these that applies."""


def check_ready(lineage_audit: LineageAudit, selection: Selection, file_checks: FileChecks) -> None:
    """Raise the error, if there is one, with which a run would refuse to begin."""
    file_checks.check_before_running(lineage_audit, _cells_left(lineage_audit, selection))


def _cells_left(lineage_audit: LineageAudit, selection: Selection) -> dict[str, list[str]]:
    """Return the labels of the selected cells that are still to run. Raises UsageError if none may."""
    selection.check(lineage_audit)
    check_settled(lineage_audit)
    cells_left = {}
    for name, labels in selection.chosen(lineage_audit).items():
        if name not in selection.reruns:
            labels = [label for label in labels if lineage_audit.latest.result(name, label) is None]
        if labels:
            cells_left[name] = labels
    return cells_left


def _first_code_needs_worker(lineage_audit: LineageAudit, names: Iterable[str]) -> bool:
    """Return whether the first of these phases that runs any code is a `uses` phase in prereg's Python."""
    for name in names:
        phase = lineage_audit.plan.phases[name]
        if phase.runs_code:
            return phase.kind == "uses" and not phase.python
    return False


def _count_passes(lineage_audit: LineageAudit) -> int:
    """Return how often a run must go through the phases, since one pass may open cells of earlier ones."""
    stages = lineage_audit.plan.stages()
    passes = stages.count if stages else 1
    # A proof may come later in the plan than the phases that wait for it.
    has_proof = any(version.body.proof for version in lineage_audit.lineage.versions)
    return 2 * passes if has_proof else passes


class Runner:
    """Does all that is left of one lineage's plan, as far as the selection and the gates allow."""

    def __init__(
        self,
        workspace: Workspace,
        lineage: str,
        selection: Selection,
        watcher: Watcher,
        executor: Executor | None = None,
    ) -> None:
        self._executor = executor or SerialExecutor(workspace.store, watcher)
        self._state = RunState(workspace, lineage, selection, watcher, self._executor)
        self.last_record: Record | None = None
        """The last record that the run wrote, once it has ended. None if it wrote nothing."""

    @property
    def attempt_count(self) -> int:
        """How many cells this run has worked on."""
        return len(self._state.attempted)

    def run(self) -> Exit:
        """Run the selected cells, and return the exit code. A failed phase or gate raises nothing."""
        ledger = self._state.workspace.ledger
        try:
            while True:
                try:
                    self._run_phases()
                except Overtaken:
                    continue  # Begin again from what the ledger says now. Finished cells stay finished.
                return self._exit_code()
        finally:
            self._executor.close()
            self._state.inputs.clean_up()
            self.last_record = ledger.last_of_run
            ledger.close_run()
            self._state.preloader.wait()

    def check(self, lineage_audit: LineageAudit) -> None:
        """Raise what a run of this lineage would raise before its first cell, and record nothing."""
        check_ready(lineage_audit, self._state.selection, self._state.file_checks)
        self._state.choose_cells(lineage_audit)
        self._check_installed(lineage_audit)

    def decide(self) -> None:
        """Record the estimates and verdicts that the finished cells give, and start no cell."""
        try:
            self._state.decider.settle()
        finally:
            self._state.workspace.ledger.close_run()

    def _run_phases(self) -> None:
        state = self._state
        lineage_audit = state.lineage_audit()
        cells_left = _cells_left(lineage_audit, state.selection)
        if state.may_start_any(lineage_audit, cells_left):
            if _first_code_needs_worker(lineage_audit, cells_left):
                self._executor.expect_worker()
            state.preloader.open_engine()
        state.file_checks.check_before_running(lineage_audit, cells_left)
        state.decider.settle()
        state.choose_cells(lineage_audit)
        self._check_installed(lineage_audit)

        for name in list(state.chosen) * _count_passes(lineage_audit):
            if state.lineage_audit().lineage.current.record.hash != lineage_audit.lineage.current.record.hash:
                raise Overtaken
            state.has_new_results = False
            Schedule(state, self._executor, name).run()
            if state.has_new_results:
                state.decider.settle()

    def _check_installed(self, lineage_audit: LineageAudit) -> None:
        """Fail now, rather than hours in, if a phase with work left lacks its environment or a package."""
        state = self._state
        for name, labels in state.chosen.items():
            phase = lineage_audit.plan.phases[name]
            if not (phase.kind == "uses" or phase.python or phase.packages):
                continue
            if due := [label for label in labels if state.has_work_left(lineage_audit, name, label)]:
                check_installed(state.workspace.root, lineage_audit, name, due)

    def _exit_code(self) -> Exit:
        lineage_audit = self._state.lineage_audit()
        codes = set(self._state.notices.codes)
        if not lineage_audit.lineage.original and _has_shut_gate(lineage_audit):
            codes.add(Exit.GATE)
        for name, labels in self._state.chosen.items():
            codes.update(self._cell_exit_code(lineage_audit, name, label) for label in labels)
        return next((code for code in _EXIT_PRECEDENCE if code in codes), Exit.OK)

    def _cell_exit_code(self, lineage_audit: LineageAudit, name: str, label: str) -> Exit:
        """Return the exit code that one selected cell calls for, now that the run is over."""
        is_finished = lineage_audit.latest.result(name, label) is not None
        awaits_rerun = name in self._state.selection.reruns
        if is_finished and (not awaits_rerun or self._state.has_attempted(lineage_audit, name, label)):
            return Exit.OK
        blockers = cell_blockers(lineage_audit, name, label)
        if not blockers:
            return Exit.OK if is_finished else Exit.PHASE
        for held in blockers.spent_sets:
            self._state.notices.warning(describe_spent(lineage_audit, held))
        # A void is the user's own doing, and a smoke run is not expected to get past a gate.
        if blockers.are_all_voids or blockers.is_early_stop or lineage_audit.lineage.is_smoke:
            return Exit.OK
        return Exit.GATE


def _has_shut_gate(lineage_audit: LineageAudit) -> bool:
    """Return whether any gate or anchor has been decided against the work, selected or not."""
    evaluator = lineage_audit.current
    verdicts = {evaluator.blocking_verdict(gate, {}) for gate in lineage_audit.plan.gates}
    verdicts.update(evaluator.anchors_out_of_scale().values())
    return bool(verdicts - {None, "pending"})
