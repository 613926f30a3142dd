"""Running a plan's finished cells again, apart from its results."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.api.arguments import Entry, find_lineage_audit
from prereg.api.runs import run_lineage
from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.reproductions import ReproductionSummary, reproduction_lineage, summarise_reproduction
from prereg.errors import Exit, IntegrityError
from prereg.registry.format.records import KINDS, Reproduction
from prereg.report.wording.reproductions import describe_reproduction
from prereg.runner.executors import create_executor
from prereg.runner.selection import Selection, check_unrivalled
from prereg.workspace.entries.seals import Sealing, resolve_sealing
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.runner.executors.base import Executor

_AS_REGISTERED = Selection(as_registered=True)
"""The reproduction's record has chosen its cells already."""


class Reproduced(Struct):
    """How a reproduction ended. It is true only if the command would exit 0."""

    exit_code: Exit
    entry: str
    reproduction: ReproductionSummary

    def __bool__(self) -> bool:
        return self.exit_code == Exit.OK

    def __repr__(self) -> str:
        return describe_reproduction(self.reproduction)


def reproduce(
    workspace: Workspace,
    entry: Entry | None,
    selection: Selection,
    *,
    jobs: int | None,
    executor: str,
    sealing: Sealing,
) -> Reproduced:
    """Run the selected cells again, and return how far they agree with the originals."""
    from prereg.runner.reproducing import put_back_files

    workspace.ledger.git.require_no_operation()
    chosen_executor = create_executor(executor, jobs, workspace.store, workspace.watcher)
    sealing = resolve_sealing(workspace, sealing)
    with workspace.ledger.lock():
        original = find_lineage_audit(workspace, entry)
        lineage_id = _begin(workspace, original, selection, chosen_executor).id
    try:
        lineage_audit = workspace.lineage_audit(lineage_id)
        exit_code, _ = run_lineage(workspace, lineage_audit, _AS_REGISTERED, chosen_executor, sealing)
    finally:
        with suppress(IntegrityError):  # A damaged ledger has been reported, and the files are safe aside.
            put_back_files(workspace, workspace.replay().by_id(lineage_id))
    summary = summarise_reproduction(workspace.replay().by_id(lineage_id), original.late_groups)
    return Reproduced(_exit_code(exit_code, summary), original.name, summary)


def _begin(workspace: Workspace, original: LineageAudit, selection: Selection, executor: Executor) -> Lineage:
    """Return the lineage of a reproduction that is on record. One that cannot start leaves no record."""
    from prereg.runner.reproducing import plan_reproduction, reproduction_to_resume
    from prereg.runner.run import Runner

    check_unrivalled(original)
    body = plan_reproduction(workspace, original, selection)
    if unfinished := reproduction_to_resume(workspace, original.lineage, body):
        return unfinished

    record, _ = workspace.ledger.draft(KINDS[Reproduction], body)
    draft = reproduction_lineage(original.lineage, original.lineage.current, record, body)
    runner = Runner(workspace, draft.id, _AS_REGISTERED, workspace.watcher, executor)
    runner.check(LineageAudit(original.replay, draft))
    workspace.append(body)
    workspace.ledger.close_run()
    return workspace.replay().by_id(original.lineage.id).reproductions[-1]


def _exit_code(of_run: Exit, summary: ReproductionSummary) -> Exit:
    if of_run in (Exit.INTEGRITY, Exit.USAGE):
        return of_run
    if summary.outcome == "differs":
        return Exit.NOT_REPRODUCED
    if summary.outcome == "unfinished":
        return Exit.GATE if of_run == Exit.GATE else Exit.PHASE
    return Exit.OK
