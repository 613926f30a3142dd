"""Asking a gate on behalf of work that prereg does not run itself."""

from collections.abc import Iterator

from msgspec import Struct

from prereg.api.arguments import Entry, LabelsLike, as_labels
from prereg.api.logs import LoggingWatcher
from prereg.api.runs import find_plan_in_force
from prereg.artifacts.columns import typed_label
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.readiness import gate_blockers
from prereg.errors import GateError, UsageError
from prereg.registry.format.cells import Labels, labels_as_text
from prereg.registry.format.graph import GATES, PHASES, Graph, Node
from prereg.report.audits import build_audit
from prereg.report.summary.structs import Decision
from prereg.report.terminal.audit import show_decision
from prereg.report.terminal.screen import Screen
from prereg.report.wording.cautions import brief_cautions
from prereg.runner.selection import Selection, check_settled
from prereg.words import listing, suggestion
from prereg.workspace.location import PathLike, find_root
from prereg.workspace.workspace import Workspace


class GateAnswer(Struct):
    """Whether work behind a gate may go on. It is true only if the work may."""

    entry: str
    gate: str
    verdict: str
    open: bool
    why: str
    decision: Decision
    notes: list[str]
    """The other tries, revisions and waivers that a reader of its verdict should know of."""
    pending: bool
    """Whether work waits only for gates or anchors that are not decided yet."""
    changed_files: list[str] = []
    """If work may go on, the files that were read to earn that and have changed since."""

    def __bool__(self) -> bool:
        return self.open

    def draw(self, screen: Screen) -> None:
        """Show the gate's decision, and what follows from it."""
        show_decision(screen, self.gate, self.decision, self.notes)
        screen.line("Work may go on." if self.open else f"Work may not go on: {self.why}.")
        if self.changed_files:
            screen.line(self.describe_changes())

    def describe_changes(self) -> str:
        """Return the warning about `changed_files`."""
        return f"{self.gate} was decided with other code. Changed since: {listing(self.changed_files)}."

    def __repr__(self) -> str:
        screen = Screen()
        self.draw(screen)
        return screen.text()


def require_gate(
    name: str, *, entry: Entry | None = None, cell: LabelsLike | None = None, study: PathLike = "."
) -> GateAnswer:
    """Raise GateError unless work behind this gate may go on, just as `prereg gate` would exit 3."""
    workspace = Workspace(find_root(study), LoggingWatcher())
    answer = ask_gate(workspace, name, entry, as_labels(cell))
    if not answer.open:
        command = "run" if answer.pending else "audit"
        raise GateError(f"{answer}\nNext: prereg {command} --entry {answer.entry}")
    if answer.changed_files:
        workspace.watcher.warning(answer.describe_changes())
    return answer


def ask_gate(workspace: Workspace, name: str, entry: Entry | None, labels: Labels) -> GateAnswer:
    """Tell whether a gate, and every gate above it, lets work with these labels go on."""
    from prereg.runner.decisions.decider import Decider
    from prereg.workspace.stale_code import changed_since_verdict

    lineage_audit = find_plan_in_force(workspace, entry)
    workspace.warn_of_lacking()
    labels = labels_for_gate(lineage_audit, name, labels)
    check_settled(lineage_audit)
    blockers = gate_blockers(lineage_audit, name, labels)
    decider = Decider(workspace, lineage_audit.lineage.id, workspace.watcher, workspace.append)
    for gate in [*lineage_audit.graph.gates_above(Node(GATES, name)), name]:
        decider.confirm(lineage_audit, gate)
    changed_files = [] if blockers else changed_since_verdict(workspace, lineage_audit, Node(GATES, name))
    audit = build_audit(lineage_audit)
    return GateAnswer(
        entry=lineage_audit.name,
        gate=name,
        verdict=lineage_audit.current.gate(name),
        open=not blockers,
        why=blockers.describe() if blockers else "",
        decision=audit.gates[name],
        notes=[note.text for note in brief_cautions(audit, name, audit.gates[name])],
        pending=blockers.are_all_pending,
        changed_files=changed_files,
    )


def labels_for_gate(lineage_audit: LineageAudit, gate: str, asked: Labels) -> Labels:
    """Return labels as a gate's groups and the work behind it have them, where a number `1e-3` is `0.001`.

    Raises UsageError unless the gate exists and measures them, and they name a group of it or some cells.
    Other labels would get the verdict of the whole gate, which other groups have earned.
    """
    graph = lineage_audit.graph
    gates = lineage_audit.plan.gates
    if gate not in gates:
        raise UsageError(f"Entry {lineage_audit.name} has no gate {gate}. {suggestion(gate, gates)}")
    if not asked:
        return asked
    known = graph.group_labels(Node(GATES, gate))
    for phase in graph.plan.phases:
        known += graph.labels(phase).values()
    for labels in _as_each_phase_types_them(graph, gate, asked):
        is_known = any(labels.items() <= other.items() for other in known)
        if is_known and not graph.unmeasured_labels(Node(GATES, gate), [labels]):
            return labels
    Selection(cell=asked).check(lineage_audit)  # If no cell has them at all, this suggests the nearest.
    shown = ",".join(f"{key}={text}" for key, text in asked.items())
    raise UsageError(f"{gate} does not measure {shown}. Name one of its groups, or leave out --cell.")


def _as_each_phase_types_them(graph: Graph, gate: str, asked: Labels) -> Iterator[Labels]:
    """Yield labels in the types of each phase's columns, beginning with the phases behind a gate."""
    phases = graph.plan.phases
    for name in sorted(phases, key=lambda name: gate not in graph.gates_above(Node(PHASES, name))):
        types = phases[name].types()
        try:
            typed = {key: typed_label(text, types.get(key, "text")) for key, text in asked.items()}
        except ValueError:
            continue
        yield labels_as_text(typed)
