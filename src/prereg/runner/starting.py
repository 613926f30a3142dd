"""Starting one cell: the last checks, the record of its attempt, and the task that does its work.

This is the only place where work starts. An attempt is recorded in the same hold of the ledger's lock in
which its gates were found to be still open, and a cell that cannot start leaves no attempt.
"""

from typing import NamedTuple

from prereg.audit.readiness import cell_blockers
from prereg.errors import PhaseError, TableError
from prereg.registry.format.graph import PHASES, Node
from prereg.registry.format.records import AttemptRecord, Result
from prereg.runner.attempts.attempt import CellAttempt
from prereg.runner.attempts.requests import build_request
from prereg.runner.attempts.work import (
    CommandWork,
    FileWork,
    QueryWork,
    RequestWork,
    RereadWork,
    Work,
    do_in_runner,
    make_task,
)
from prereg.runner.executors.base import Position
from prereg.runner.run_state import RunState
from prereg.runner.selection import check_settled
from prereg.runner.tasks.encrypted.enclosure import plan_enclosure
from prereg.runner.tasks.endings import Ending
from prereg.runner.tasks.task import Task


class Overtaken(Exception):
    """Another process amended the plan, or changed what a cell reads or waits for."""


class StartedCell(NamedTuple):
    """An attempt that is on record, and the task that an executor must now do for it."""

    attempt: CellAttempt
    task: Task


class Starter:
    """Starts the cells of one schedule.

    It keeps one audit from cell to cell and tells it of each result, because working out a new one for
    every cell would take time in proportion to the square of their number.
    """

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._workspace = state.workspace
        self.lineage_audit = state.lineage_audit()

    def may_start(self, name: str, label: str) -> bool:
        return self._state.may_start(self.lineage_audit, name, label)

    def take_in_result(self, name: str, label: str) -> None:
        """Bring the audit up to date with what this run has recorded about one cell."""
        self._workspace.replay()
        self.lineage_audit.latest.forget(name, label)

    def start(self, name: str, label: str, position: Position) -> StartedCell | None:
        """Start a cell whose lock the caller holds.

        Return None if nothing is left for an executor to do: the cell may not start after all, or its
        work was of a kind that the runner does itself. Raises Overtaken, or IntegrityError for a pin.
        """
        self._confirm_gates(name)
        self._refresh(name, label)
        self._close_left_open(name, label)
        try:
            if self._state.is_halted or not self.may_start(name, label):
                return None
            return self._begin(name, label, position)
        except (PhaseError, TableError) as error:  # An input is absent or unfit, or a cap is too low.
            self._state.attempted.add((name, label, self.lineage_audit.latest.job(name, label)))
            self._state.report_failure(error.exit_code, str(error))
            return None

    def _begin(self, name: str, label: str, position: Position) -> StartedCell | None:
        self._state.file_checks.check_cell(self.lineage_audit, name, label)
        work = self._prepare_work(name, label)
        self._state.run_file.prepare()  # This is slow, so it is done before the ledger is locked.
        with self._workspace.ledger.lock():
            self._refresh(name, label)
            attempt = self._record_attempt(name, label, rereads=isinstance(work, RereadWork))

        if isinstance(work, CommandWork | RequestWork):
            return StartedCell(attempt, make_task(attempt, work))
        with self._state.watcher.working(attempt.name, *position, attempt.log):
            result = do_in_runner(attempt, work)
        self._state.closer.show(attempt, result)
        self._report_problem(attempt)
        return None

    def _confirm_gates(self, name: str) -> None:
        """Check each recorded pass above a phase against its tables. A smoke run has the real run's gates."""
        real_audit = self.lineage_audit
        if original := real_audit.lineage.original:
            real_audit = self._workspace.lineage_audit(original.id)
        for gate in real_audit.graph.gates_above(Node(PHASES, name)):
            self._state.decider.confirm(real_audit, gate)

    def _refresh(self, name: str, label: str) -> None:
        """Take in what other processes have appended, and raise Overtaken if it bears on this cell.

        Only another process can shut a gate meanwhile, and while none has appended this costs little.
        """
        old = self.lineage_audit
        if self._workspace.replay() is old.replay:
            return
        new = self._state.lineage_audit()
        check_settled(new)
        if (
            new.lineage.current.record.hash != old.lineage.current.record.hash
            or cell_blockers(new, name, label) != cell_blockers(old, name, label)
            or new.latest.job(name, label) != old.latest.job(name, label)
        ):
            raise Overtaken
        self.lineage_audit = new

    def _close_left_open(self, name: str, label: str) -> None:
        """Record the result of any attempt that an earlier run on this machine left open.

        This run holds the cell's lock, so such an attempt has lost its runner.
        """
        state = self._state
        for earlier in list(self.lineage_audit.lineage.attempts_at(name, label)):
            if earlier.status != "open" or not self._workspace.store.attempt(earlier.record.hash).is_dir():
                continue
            attempt = CellAttempt(self._workspace, self.lineage_audit, earlier)
            ending = state.closer.await_ending(attempt)
            state.run_file.open()
            result = self.close(attempt, ending)
            if result.status in ("done", "crashed", "bad_table", "sealed"):
                # It ran to its end, so it counts as this run's own attempt at the job.
                state.attempted.add((name, label, earlier.body.job))
            state.has_new_results = True
            self.lineage_audit.latest.forget(name, label)

    def _prepare_work(self, name: str, label: str) -> Work:
        """Find all that a cell's work needs. Raises PhaseError or TableError if something is wanting."""
        lineage_audit = self.lineage_audit
        inputs = self._state.inputs
        if kept := self._result_to_reread(name, label):
            return RereadWork(kept, inputs.output(name, kept.output))

        kind = lineage_audit.plan.phases[name].kind
        if kind == "run":
            rules = self._state.file_checks.rules_for(lineage_audit, name, label)
            plan, cell = lineage_audit.plan, lineage_audit.graph.cells(name)[label]
            enclosure = plan_enclosure(self._workspace.root, plan.held_out, plan.phases[name], cell)
            return CommandWork(inputs.variables(lineage_audit, name, label), rules, enclosure)
        if kind == "uses":
            self._state.costs.check(lineage_audit, name, label)
            return RequestWork(build_request(self._workspace, inputs.output, lineage_audit, name, label))
        if kind == "sql":
            return QueryWork(inputs.tables(lineage_audit, name, label))
        return FileWork()

    def _result_to_reread(self, name: str, label: str) -> Result | None:
        """Return the earlier result whose output only has to be read again, or None if work must be done."""
        phase = self.lineage_audit.plan.phases[name]
        kept = self.lineage_audit.latest.rereadable(name, label)
        if not kept or label in phase.adopted:
            return kept
        if name in self._state.selection.reruns:
            return None
        if phase.runs_code:
            return kept
        # A file may have been mended since, and a query is cheap to repeat.
        return kept if kept.status == "done" and self.lineage_audit.has_output(kept) else None

    def _record_attempt(self, name: str, label: str, *, rereads: bool) -> CellAttempt:
        state = self._state
        job = self.lineage_audit.latest.job(name, label)
        assert job
        state.attempted.add((name, label, job))
        state.has_new_results = True
        body = AttemptRecord(
            version=self.lineage_audit.lineage.current.record.hash,
            phase=name,
            cell=self.lineage_audit.graph.cells(name)[label],
            job=job,
            reason=state.selection.reason if name in state.selection.reruns else "",
            rereads=rereads,
        )
        record = state.run_file.append(body)
        return CellAttempt(
            self._workspace, self.lineage_audit, self._workspace.replay().attempts[record.hash]
        )

    def close(self, attempt: CellAttempt, ending: Ending | None) -> Result:
        """Record an attempt's result, and tell the user if it failed."""
        last_attempt, result = self._state.closer.close(attempt, ending)
        self._report_problem(last_attempt)
        return result

    def _report_problem(self, attempt: CellAttempt) -> None:
        if attempt.problem:
            self._state.report_failed_attempt(attempt, attempt.problem)
