"""Which cells a `run` was asked for. A selection narrows the work, and never lifts a gate."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from prereg.artifacts.tables.files.folders import table_files
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.progress import (
    blockers,
    describe_blockers,
    is_held_only_by_its_void,
    lacking_input,
    reason_to_run,
)
from prereg.errors import UsageError
from prereg.registry.format.cells import Cell
from prereg.registry.format.placeholders import fill
from prereg.words import listing, suggestion
from prereg.workspace.workspace import AbsentArtifactError, Workspace


class Selection(Struct, frozen=True):
    phases: tuple[str, ...] = ()
    cell: Cell = {}
    reruns: tuple[str, ...] = ()
    reason: str = ""

    def check(self, lineage_audit: LineageAudit) -> None:
        for name in (*self.phases, *self.reruns):
            if name not in lineage_audit.plan.phases:
                hint = suggestion(name, lineage_audit.plan.phases)
                raise UsageError(f"Entry {lineage_audit.name} has no phase {name}. {hint}")
        if bool(self.reruns) != bool(self.reason.strip()):
            raise UsageError("--rerun and --reason go together: say which phase runs afresh, and why.")
        if left_out := self.phases and set(self.reruns) - set(self.phases):
            raise UsageError(f"--phase leaves out {listing(left_out)}, which --rerun names. Drop --phase.")
        if self.cell and not self.chosen(lineage_audit):
            names = self.phases or lineage_audit.plan.phases
            labels = [label for name in names for label in lineage_audit.graph.cells(name) if label]
            asked = ",".join(f"{key}={text}" for key, text in self.cell.items())
            if lineage_audit.lineage.original:
                raise UsageError(f"No smoke cell matches {asked}. List it under the phase's `smoke.cells`.")
            raise UsageError(f"No cell matches {asked}. {suggestion(asked, labels)}")

    def chosen(self, lineage_audit: LineageAudit) -> dict[str, list[str]]:
        """The cells of each phase, with the phases in running order."""
        graph, asked = lineage_audit.graph, self.cell.items()
        found = {
            name: [label for label, cell in graph.cells(name).items() if asked <= cell.items()]
            for name in graph.phase_order
            if name in self.phases or not self.phases
        }
        return {name: labels for name, labels in found.items() if labels}


def check_settled(lineage_audit: LineageAudit) -> None:
    if names := listing(lineage_audit.replay.competing(lineage_audit.lineage)):
        raise UsageError(
            f"Entries {names} amend entry {lineage_audit.name} on different branches. Settle on one plan with: "
            f'prereg add entry --amends {lineage_audit.name} --reason "..."'
        )
    if (lineage_audit.lineage.original or lineage_audit.lineage).stops:
        raise UsageError(
            f"Entry {lineage_audit.name} was stopped. A new plan can take over its finished cells with `adopt`."
        )


class Step(Struct):
    phase: str
    action: str
    """`run`, `reuse`, `wait` or `blocked`."""
    cells: list[str]
    why: str
    command: str
    cost: dict[str, int] = {}
    """The most that it can spend on paid calls, by unit, as far as its inputs exist."""


def preview(workspace: Workspace, lineage_audit: LineageAudit, selection: Selection) -> Iterator[Step]:
    """What a run would do, and why. It writes nothing. A phase has a step for each way that its cells go."""
    running: set[tuple[str, str]] = set()
    for name, labels in selection.chosen(lineage_audit).items():
        steps: dict[tuple[str, str], list[str]] = {}
        for label in labels:
            action, why = _step(
                workspace, lineage_audit, name, label, running, afresh=name in selection.reruns
            )
            steps.setdefault((action, why), []).append(label)
            if action == "run":
                running.add((name, label))
        for (action, why), cells in steps.items():
            step = Step(name, action, cells, why, lineage_audit.plan.phases[name].source)
            is_left = action != "reuse" and lineage_audit.plan.phases[name].kind == "uses"
            yield _costed(workspace, lineage_audit, step) if is_left else step


def _costed(workspace: Workspace, lineage_audit: LineageAudit, step: Step) -> Step:
    from prereg.runner.attempts.costs import Costs
    from prereg.runner.attempts.inputs import find_output

    # A dry run writes nothing, so it reads each output where it lies.
    costs = Costs(workspace, lambda phase, digest: find_output(workspace, phase, digest).folder)
    with suppress(AbsentArtifactError):
        step.cost = costs.of(lineage_audit, step.phase, step.cells)
        if step.action == "run" and (excess := costs.excess(lineage_audit, step.phase, step.cells[0])):
            step.action, step.why = "blocked", excess
    return step


def _step(
    workspace: Workspace,
    lineage_audit: LineageAudit,
    name: str,
    label: str,
    running: set[tuple[str, str]],
    *,
    afresh: bool,
) -> tuple[str, str]:
    phase, latest = lineage_audit.plan.phases[name], lineage_audit.latest
    sources = [
        (other, cell)
        for other in phase.reads
        for cell in lineage_audit.graph.matching_cells(name, label, other)
    ]
    after = listing(dict.fromkeys(other for other, cell in sources if (other, cell) in running))
    if label in phase.adopted and latest.result(name, label):
        return "reuse", "adopted"
    if latest.result(name, label) and not afresh:
        return ("wait", f"runs again if {after} gives other output") if after else ("reuse", "finished")
    held = blockers(lineage_audit, name, label)
    if held and not (afresh and is_held_only_by_its_void(lineage_audit, name, label)):
        if set(held.values()) == {"pending"}:
            return "wait", f"runs only if {listing(held)} passes"
        return "blocked", describe_blockers(held)
    if missing := [source[0] for source in sources if source not in running and not latest.result(*source)]:
        return "wait", f"waits for {listing(dict.fromkeys(missing))}"
    path = fill(phase.source, lineage_audit.graph.cells(name)[label])
    if phase.kind == "file" and not table_files(workspace.root, path):
        return "wait", f"{path} is not there yet"
    if not after and (why := lacking_input(lineage_audit, name, [label])):
        return "wait", why
    if (
        (last := latest.last_attempt(name, label))
        and last.status == "open"
        and lineage_audit.is_running(last)
    ):
        return "wait", "is running now"
    if after and not afresh:
        return "run", f"after {after}"
    return "run", "--rerun asks for it" if afresh else reason_to_run(lineage_audit, name, label)
