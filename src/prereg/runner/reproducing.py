"""Choosing what a reproduction runs, and tidying up after it. `Runner` does the running.

It runs only cells that have finished, by the recipe under which they did. So it shows nothing that the plan
had not measured already.
"""

from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.reproductions import reproduced_results
from prereg.errors import UsageError
from prereg.registry.format.placeholders import fill
from prereg.registry.format.records import AttemptsByCell, Reproduction
from prereg.runner.pin_checks import check_pins
from prereg.runner.selection import Selection
from prereg.runner.tasks.endings import OUT
from prereg.runner.tasks.written_paths import WrittenPath
from prereg.workspace.workspace import AbsentArtifactError, Workspace

_Cells = set[tuple[str, str]]
"""Cells, each as its phase and its label."""


def plan_reproduction(
    workspace: Workspace, lineage_audit: LineageAudit, selection: Selection
) -> Reproduction:
    """Return the record that would begin a reproduction. Raises UsageError if there is nothing to run."""
    selection.check(lineage_audit)
    chosen: _Cells = set()
    for name, labels in selection.chosen(lineage_audit).items():
        if lineage_audit.plan.phases[name].kind != "file":
            chosen.update((name, label) for label in labels if _ran_as_planned(lineage_audit, name, label))
    if not chosen:
        raise UsageError(
            f"Entry {lineage_audit.name} has no finished cell to run again{_among(selection)}. "
            "One that was kept, adopted or read from a file does not count. `prereg status` shows what has "
            "finished, and `prereg verify --recompute` checks the verdicts against the stored tables."
        )
    _add_absent_inputs(workspace, lineage_audit, chosen)

    again: AttemptsByCell = {}
    reused: AttemptsByCell = {}
    for name in lineage_audit.graph.phase_order:
        for label, result in lineage_audit.latest.finished(name).items():
            part = again if (name, label) in chosen else reused
            part.setdefault(name, {})[label] = result.attempt
    return Reproduction(version=lineage_audit.lineage.current.record.hash, again=again, reused=reused)


def _among(selection: Selection) -> str:
    return " among those selected" if selection.phases or selection.cell else ""


def _ran_as_planned(lineage_audit: LineageAudit, name: str, label: str) -> bool:
    """Return whether a cell has finished, and its output was made by the job that the plan now gives it."""
    result = lineage_audit.latest.result(name, label)
    job = lineage_audit.latest.job(name, label)
    for attempt in lineage_audit.lineage.attempts_at(name, label):
        did_the_job = attempt.body.job == job and not attempt.body.rereads
        if result and did_the_job and attempt.result and attempt.result.output == result.output:
            return True
    return False


def _add_absent_inputs(workspace: Workspace, lineage_audit: LineageAudit, chosen: _Cells) -> None:
    """Add the cells whose output the chosen ones need, and this machine lacks, as in a clone."""
    graph = lineage_audit.graph
    for name in reversed(graph.phase_order):
        phase = graph.plan.phases[name]
        labels = [label for label in graph.cells(name) if (name, label) in chosen]
        for source in phase.reads:
            needed = set()
            for label in labels:
                needed.update(graph.matching_cells(name, label, source))
            for label in needed & lineage_audit.absent(source, tables_only=phase.kind == "sql"):
                _check_can_be_made(workspace, lineage_audit, source, label)
                chosen.add((source, label))


def _check_can_be_made(workspace: Workspace, lineage_audit: LineageAudit, name: str, label: str) -> None:
    if not _ran_as_planned(lineage_audit, name, label):
        raise AbsentArtifactError(
            f"The output of {name} is not on this machine. It was kept or adopted, so this plan cannot make "
            "it again. Bring it with `prereg artifacts import`."
        )
    # A file that arrived after registration must be the one that was read then.
    check_pins(workspace.store, lineage_audit, lineage_audit.latest.finished(name)[label].source)


def reproduction_to_resume(workspace: Workspace, original: Lineage, wanted: Reproduction) -> Lineage | None:
    """Return the latest reproduction if this machine left it unfinished, with nothing unwanted left to do."""
    if not original.reproductions:
        return None
    lineage = original.reproductions[-1]
    assert lineage.reproduces
    _, begun = lineage.reproduces
    left = {old.attempt for _, old, new in reproduced_results(lineage) if new is None}
    if begun.version != wanted.version or not left <= _attempts(wanted) <= _attempts(begun):
        return None
    for attempt in lineage.all_attempts():
        if attempt.status != "done" and workspace.store.attempt(attempt.record.hash).is_dir():
            return lineage if left else None
    return None


def _attempts(reproduction: Reproduction) -> set[str]:
    return {digest for cells in reproduction.again.values() for digest in cells.values()}


def put_back_files(workspace: Workspace, lineage: Lineage) -> None:
    """Put back what lay at each phase's `writes` path before a reproduction's attempts wrote there.

    This waits until the run ends, because a later phase may read that path.
    """
    attempts = [attempt for attempt in lineage.all_attempts() if attempt.result and not attempt.body.rereads]
    position = workspace.replay().order.position
    for attempt in sorted(attempts, key=lambda attempt: position(attempt.record.hash), reverse=True):
        if attempt.planned.writes:
            path = WrittenPath(workspace.store, fill(attempt.planned.writes, attempt.body.cell))
            path.put_back(workspace.store.attempt(attempt.record.hash) / OUT)
