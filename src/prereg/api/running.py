"""Running a plan, and asking a gate on behalf of another pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from prereg.api.given import Entry, LabelsLike, Names, as_cell, as_names
from prereg.api.remarks import gate_labels
from prereg.api.sealing import UNSEALED, Sealing, add_seals
from prereg.audit.lineage import SMOKE
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.progress import describe_blockers
from prereg.errors import Exit, IntegrityError, UsageError
from prereg.ledger.secrets.search import refuse_secrets
from prereg.registry.format.graph import GATES, Node
from prereg.report.audits import Audit, build_audit
from prereg.report.summary.structs import Decision
from prereg.report.terminal.audit import show_decision
from prereg.report.terminal.screen import Screen
from prereg.runner.selection import Selection, Step, check_settled, preview

if TYPE_CHECKING:
    from prereg.api.study import Study
    from prereg.runner.executors.base import Executor

_MOST_JOBS = 128


class Outcome(Struct):
    """True only if the run would exit 0."""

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


class GateAnswer(Struct):
    """True only if work may go on."""

    entry: str
    gate: str
    verdict: str
    open: bool
    why: str
    decision: Decision
    pending: bool
    """Whether work waits only for gates or anchors that are not decided yet."""

    def __bool__(self) -> bool:
        return self.open

    def draw(self, screen: Screen) -> None:
        show_decision(screen, self.gate, self.decision)
        screen.line("Work may go on." if self.open else f"Work may not go on: {self.why}.")

    def __repr__(self) -> str:
        self.draw(screen := Screen())
        return screen.text()


def _selection(phases: Names, cell: LabelsLike | None, rerun: Names, reason: str) -> Selection:
    refuse_secrets(reason, "The reason")  # before the run records anything
    return Selection(as_names(phases), as_cell(cell), as_names(rerun), reason)


def _story(study: Study, entry: Entry | None, smoke: bool = False) -> LineageAudit:
    lineage_audit = study.lineage_audit(entry, smoke=smoke)
    body = lineage_audit.lineage.current.body
    if study.exists(body.path) and study.workspace.store.hash_file(study.root / body.path) != body.text:
        study.watcher.warning(
            f"{body.path} has changed since entry {lineage_audit.current_name}. Going by the plan as registered; "
            f'to register the change: prereg add entry --amends {lineage_audit.name} --reason "..."'
        )
    return lineage_audit


def run(
    study: Study,
    entry: Entry | None = None,
    *,
    phases: Names = (),
    cell: LabelsLike | None = None,
    rerun: Names = (),
    reason: str = "",
    smoke: bool = False,
    jobs: int | None = None,
    executor: Literal["local", "slurm"] = "local",
    sealing: Sealing = UNSEALED,
) -> Outcome:
    """Do all that is left of a plan and that its gates allow. A failed gate or phase is in `exit_code`."""
    from prereg.runner.run import Runner

    lineage_audit = _story(study, entry, smoke)
    study.workspace.ledger.git.require_no_operation()
    runner = Runner(
        study.workspace,
        lineage_audit.lineage.id,
        _selection(phases, cell, rerun, reason),
        study.watcher,
        _executor(study, executor, jobs),
    )
    sealing = sealing.settled(study)

    def finish() -> None:
        try:
            if runner.last_record:
                add_seals(study, runner.last_record, sealing)
        finally:
            _save(study, lineage_audit)

    try:
        code = runner.run()
    except BaseException:
        try:
            finish()
        except UsageError as error:
            study.watcher.warning(str(error))
        except (IntegrityError, OSError):  # the first error is the one to show
            pass
        raise
    finish()
    return Outcome(
        code,
        len(runner.attempted),
        build_audit(
            study.workspace.lineage_audit(lineage_audit.lineage.id.removesuffix(SMOKE)), study.exists
        ),
    )


def _executor(study: Study, name: str, jobs: int | None) -> Executor:
    from prereg.runner.executors.base import Parallel, Serial

    if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
        raise UsageError(f"--jobs takes 1 to {_MOST_JOBS}.")
    if name == "slurm":
        from prereg.runner.executors.slurm import Slurm

        return Slurm(study.watcher, jobs)
    return Parallel(study.watcher, jobs) if jobs and jobs > 1 else Serial(study.watcher)


def _save(study: Study, lineage_audit: LineageAudit) -> None:
    study.save(f"{'smoke ' if lineage_audit.lineage.original else ''}run entry {lineage_audit.name}")
    study.workspace.rebuild_database(only_if_stale=True)


def dry_run(
    study: Study,
    entry: Entry | None = None,
    *,
    phases: Names = (),
    cell: LabelsLike | None = None,
    rerun: Names = (),
    reason: str = "",
    smoke: bool = False,
) -> list[Step]:
    """What `run` would do, and why. Writes nothing."""
    from prereg.runner.run import check_ready

    lineage_audit, selection = _story(study, entry, smoke), _selection(phases, cell, rerun, reason)
    check_ready(study.workspace, lineage_audit, selection)
    return list(preview(study.workspace, lineage_audit, selection))


def gate(
    study: Study, name: str, *, entry: Entry | None = None, cell: LabelsLike | None = None
) -> GateAnswer:
    """Whether work behind a gate may go on: it and every gate above it must be open."""
    from prereg.runner.decisions.decider import Decider

    lineage_audit = _story(study, entry)
    labels = gate_labels(lineage_audit, name, cell)
    check_settled(lineage_audit)
    view, names = lineage_audit.current, [*lineage_audit.graph.gates_above(Node(GATES, name)), name]
    shut = {other: found for other in names if (found := view.blocking_verdict(other, labels))}
    shut.update(view.anchors_out_of_scale())
    decider = Decider(study.workspace, lineage_audit.lineage.id, study.watcher, study.workspace.append)
    for other in names:
        decider.confirm(lineage_audit, other)
    return GateAnswer(
        lineage_audit.name,
        name,
        view.gate(name),
        not shut,
        describe_blockers(shut) if shut else "",
        build_audit(lineage_audit).gates[name],
        pending=set(shut.values()) == {"pending"},
    )
