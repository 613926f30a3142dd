"""What the parts of one run share: what it was asked for, what it has attempted, and its helpers."""

from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import Exit
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.attempts.closing import Closer
from prereg.runner.attempts.costs import Costs
from prereg.runner.attempts.inputs import Inputs
from prereg.runner.decisions.decider import Decider
from prereg.runner.executors.base import Executor
from prereg.runner.file_checks import FileChecks
from prereg.runner.preloading import Preloader
from prereg.runner.run_record import RunFile
from prereg.runner.selection import Selection
from prereg.runner.tasks.endings import Failure
from prereg.runner.tasks.logs import log_tail
from prereg.words import plural
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import Workspace

_LOG_LINES_SHOWN = 12


class RunState:
    """The state of one run of one lineage. It lasts from the first phase to the last."""

    def __init__(
        self,
        workspace: Workspace,
        lineage: str,
        selection: Selection,
        watcher: Watcher,
        executor: Executor,
    ) -> None:
        self.workspace = workspace
        self.lineage = lineage
        self.selection = selection
        self.watcher = watcher
        self.file_checks = FileChecks(workspace, executor.trees, as_registered=selection.as_registered)

        self.preloader = Preloader(workspace)
        self.run_file = RunFile(workspace, lineage)
        self.decider = Decider(workspace, lineage, watcher, self.run_file.append)
        self.notices = self.decider.notices
        self.closer = Closer(watcher, self.run_file.append, self.preloader)
        self.inputs = Inputs(workspace, self.notices.warning, lasting=executor.outlives_the_run)
        self.costs = Costs(workspace, self.inputs.output)

        self.chosen: dict[str, dict[str, None]] = {}
        """The labels of the selected cells of each phase. The inner dict serves as an ordered set."""
        self.attempted: set[tuple[str, str, str | None]] = set()
        """The phase, label and job of all that this run has attempted. It attempts no job twice."""
        self.failures = 0
        """How many cells have failed in this run."""
        self.is_halted = False
        """Whether the run is to start no more cells, and only see out those that are running."""
        self.has_new_results = False
        """Whether the phase in hand has added to the ledger, so that more may now be decidable."""
        self._logs_shown: dict[str, str] = {}
        """The name of the first cell whose log ended in each way."""

    def lineage_audit(self) -> LineageAudit:
        """Return the audit of the lineage, up to date with the ledger."""
        return self.workspace.lineage_audit(self.lineage)

    def _describe_log(self, attempt: CellAttempt) -> str:
        """Return the end of a failed cell's log, unless this run has shown the same, and where it is."""
        lines = "".join(f"\n    {line}" for line in log_tail(attempt.log, _LOG_LINES_SHOWN))
        if lines in self._logs_shown:
            lines = f" Its log ends like that of {self._logs_shown[lines]}."
        elif lines:
            self._logs_shown[lines] = attempt.name
        return f"{lines}\nIts log and whatever it wrote are in {attempt.in_study(attempt.folder)}."

    def report_failed_attempt(self, attempt: CellAttempt, failure: Failure) -> None:
        """Report the failure of work that had started, with its log if that has the cause."""
        log = self._describe_log(attempt) if failure.needs_log else ""
        self.report_failure(failure.exit_code, failure.message + log)

    def report_failure(self, exit_code: Exit, message: str) -> None:
        """Tell the user that a cell has failed, and halt the run if that is one too many."""
        self.notices.problem(exit_code, message)
        self.failures += 1
        if self.failures == self.selection.max_failures:
            self.is_halted = True
            failed = plural(self.failures, "cell has", "cells have")
            self.notices.warning(
                f"{failed} failed, so this run starts no more. The next one takes up the rest."
            )

    def choose_cells(self, lineage_audit: LineageAudit) -> None:
        """Apply the selection to the plan as it now is."""
        chosen = self.selection.chosen(lineage_audit)
        self.chosen = {name: dict.fromkeys(labels) for name, labels in chosen.items()}

    def may_start(self, lineage_audit: LineageAudit, name: str, label: str) -> bool:
        """Return whether a cell is ready, and this run has not attempted its job before."""
        if not self.selection.readiness(self.workspace, lineage_audit, name, label).may_start:
            return False
        return not self.has_attempted(lineage_audit, name, label)

    def may_start_any(self, lineage_audit: LineageAudit, cells: dict[str, list[str]]) -> bool:
        """Return whether `may_start` holds for any of these cells, whose labels are given by phase."""
        for name, labels in cells.items():
            if any(self.may_start(lineage_audit, name, label) for label in labels):
                return True
        return False

    def has_work_left(self, lineage_audit: LineageAudit, name: str, label: str) -> bool:
        """Return whether this run would start a cell if nothing kept it back."""
        if not self.selection.readiness(self.workspace, lineage_audit, name, label).has_work_left:
            return False
        return not self.has_attempted(lineage_audit, name, label)

    def has_attempted(self, lineage_audit: LineageAudit, name: str, label: str) -> bool:
        """Return whether this run has attempted the job that a cell has now."""
        return (name, label, lineage_audit.latest.job(name, label)) in self.attempted
