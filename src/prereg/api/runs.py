"""Running a plan. Whatever a run recorded is sealed and committed, however the run ends."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.api.arguments import Entry, LabelsLike, Names, as_labels, as_names, find_lineage_audit
from prereg.api.commits import commit_records
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.views.revised import phases_to_smoke_again
from prereg.errors import Exit, IntegrityError, UsageError
from prereg.ledger.record import Record
from prereg.ledger.secrets.search import refuse_secrets
from prereg.report.audits import Audit, build_audit
from prereg.runner.dry_run import DryRunStep, preview
from prereg.runner.executors import create_executor
from prereg.runner.selection import Selection
from prereg.workspace.entries.seals import Sealing, add_seals, resolve_sealing
from prereg.workspace.location import has_file
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.runner.executors.base import Executor


class Outcome(Struct):
    """How a run ended. It is true only if the command would exit 0."""

    exit_code: Exit
    attempts: int
    """How many cells this run worked on."""
    audit: Audit

    def __bool__(self) -> bool:
        return self.exit_code == Exit.OK

    def __repr__(self) -> str:
        return repr(self.audit)

    def _repr_html_(self) -> str:
        return self.audit._repr_html_()


def select(
    phases: Names,
    cell: LabelsLike | None,
    rerun: Names,
    reason: str,
    *,
    as_registered: bool,
    max_failures: int | None = None,
) -> Selection:
    """Return the work that a caller asked for. Raises UsageError if the reason holds a secret."""
    refuse_secrets(reason, "The reason")  # The ledger would refuse it too, but only after the run had begun.
    return Selection(as_names(phases), as_labels(cell), as_names(rerun), reason, as_registered, max_failures)


def find_plan_in_force(workspace: Workspace, entry: Entry | None, *, smoke: bool = False) -> LineageAudit:
    """Return an entry's lineage, and warn if its plan file is no longer as it was registered."""
    lineage_audit = find_lineage_audit(workspace, entry, smoke=smoke)
    body = lineage_audit.lineage.current.body
    if not body.plan.phases:
        raise UsageError(
            f"Entry {lineage_audit.name} is prose alone, so there is nothing to run or decide. "
            f"Put a plan in the front matter of {body.path}, and amend the entry."
        )
    if has_file(workspace, body.path) and workspace.store.hash_file(workspace.root / body.path) != body.text:
        workspace.watcher.warning(
            f"{body.path} has changed since entry {lineage_audit.current_name}. "
            "Going by the plan as registered; "
            f'to register the change: prereg add entry --amends {lineage_audit.name} --reason "..."'
        )
    return lineage_audit


def run(
    workspace: Workspace,
    entry: Entry | None,
    selection: Selection,
    *,
    smoke: bool,
    jobs: int | None,
    executor: str,
    sealing: Sealing,
) -> Outcome:
    """Run the selected work, and return the outcome with the audit of the real lineage."""
    lineage_audit = find_plan_in_force(workspace, entry, smoke=smoke)
    workspace.ledger.git.require_no_operation()
    chosen_executor = create_executor(executor, jobs, workspace.store, workspace.watcher)
    sealing = resolve_sealing(workspace, sealing)
    exit_code, attempts = run_lineage(workspace, lineage_audit, selection, chosen_executor, sealing)
    real_audit = workspace.lineage_audit(lineage_audit.original.lineage.id)
    if attempts and not smoke and (phases := phases_to_smoke_again(real_audit)):
        workspace.watcher.warning(
            "The work was changed after a smoke run had shown scores, and the real rows are other ones. "
            "Repeating the smoke run: if that gives the same rows as before, there is no flag."
        )
        again = Selection(phases, as_registered=selection.as_registered)
        smoke_audit = find_lineage_audit(workspace, entry, smoke=True)
        run_lineage(workspace, smoke_audit, again, chosen_executor, sealing)
        real_audit = workspace.lineage_audit(real_audit.lineage.id)
    return Outcome(exit_code, attempts, build_audit(real_audit, partial(has_file, workspace)))


def run_lineage(
    workspace: Workspace,
    lineage_audit: LineageAudit,
    selection: Selection,
    executor: Executor,
    sealing: Sealing,
) -> tuple[Exit, int]:
    """Run, seal and commit. Return the exit code, and how many cells were worked on."""
    from prereg.runner.run import Runner

    runner = Runner(workspace, lineage_audit.lineage.id, selection, workspace.watcher, executor)
    try:
        exit_code = runner.run()
    except BaseException:
        # The error that ended the run is the one to show, so no later one may take its place.
        try:
            _seal_and_commit(workspace, lineage_audit, runner.last_record, sealing)
        except UsageError as error:
            workspace.watcher.warning(str(error))
        except (IntegrityError, OSError):
            pass
        raise
    _seal_and_commit(workspace, lineage_audit, runner.last_record, sealing)
    return exit_code, runner.attempt_count


def _seal_and_commit(
    workspace: Workspace, lineage_audit: LineageAudit, last_record: Record | None, sealing: Sealing
) -> None:
    try:
        if last_record:
            add_seals(workspace, last_record, sealing)
    finally:
        what = "smoke run" if lineage_audit.lineage.is_smoke else "run"
        if lineage_audit.lineage.reproduces:
            what = "reproduce"
        commit_records(workspace, f"{what} entry {lineage_audit.name}")
        workspace.rebuild_database(only_if_stale=True)


def dry_run(
    workspace: Workspace, entry: Entry | None, selection: Selection, *, smoke: bool
) -> list[DryRunStep]:
    """Return the steps that `run` would take. It refuses whatever `run` would refuse."""
    from prereg.runner.file_checks import FileChecks
    from prereg.runner.observing.working_tree import WorkingTrees
    from prereg.runner.run import check_ready

    lineage_audit = find_plan_in_force(workspace, entry, smoke=smoke)
    file_checks = FileChecks(workspace, WorkingTrees(workspace.store), as_registered=selection.as_registered)
    check_ready(lineage_audit, selection, file_checks)
    return list(preview(workspace, lineage_audit, selection))
