"""Entries that say something about a plan without changing it.

Each is checked and appended under one hold of the ledger's lock, so what was checked is still true.
"""

from prereg.api.arguments import Entry, entry_name, find_lineage, find_lineage_audit, required_text
from prereg.api.commits import commit_records
from prereg.api.entries import Added, Filing, append_entry
from prereg.api.gates import labels_for_gate
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.readiness import gate_blockers
from prereg.errors import UsageError
from prereg.registry.format.cells import Labels
from prereg.registry.format.records import Note, Override, ReportedDeviation, Stop, Void
from prereg.runner.selection import Selection
from prereg.words import suggestion
from prereg.workspace.workspace import Workspace


def add_note(workspace: Workspace, text: str, entry: Entry | None, filing: Filing) -> Added:
    """Record a note, about an entry if one is given."""
    about = None
    if entry is not None:
        replay = workspace.replay()
        about = replay.name(replay.entry(entry_name(entry)))
    note = Note(text=required_text(text, "A note needs some text."), about=about)
    return append_entry(workspace, note, filing, "note")


def add_override(
    workspace: Workspace, entry: Entry | None, gate: str, reason: str, labels: Labels, filing: Filing
) -> Added:
    """Record an override. Raises UsageError unless the gate blocks some work with these labels."""
    with workspace.ledger.lock():
        lineage_audit = find_lineage_audit(workspace, entry)
        labels = labels_for_gate(lineage_audit, gate, labels)
        if lineage_audit.lineage.stops:
            raise UsageError(f"Entry {lineage_audit.name} was stopped, so no work can go on.")
        verdict = gate_blockers(lineage_audit, gate, labels).verdicts.get(gate)
        if verdict is None:
            has_not_passed = lineage_audit.current.not_passed(gate, labels)
            why = "already lets that work go on" if has_not_passed else "has passed"
            raise UsageError(f"{gate} {why}, so there is nothing to override.")
        reason = required_text(reason, "An override needs --reason: say why work should go on.")
        body = Override(
            lineage=lineage_audit.lineage.id, gate=gate, verdict=verdict, reason=reason, cell=labels
        )
        return append_entry(workspace, body, filing, f"override {gate}")


def add_look_override(
    workspace: Workspace, entry: Entry | None, name: str, reason: str, filing: Filing
) -> Added:
    """Record an override for one more look at a set. Raises UsageError if the plan may take one already."""
    with workspace.ledger.lock():
        lineage_audit = find_lineage_audit(workspace, entry)
        sets = dict(lineage_audit.held_sets)
        if name not in sets:
            raise UsageError(
                f"Entry {lineage_audit.name} has no held-out set {name}. {suggestion(name, sets)}"
            )
        if lineage_audit.lineage.stops:
            raise UsageError(f"Entry {lineage_audit.name} was stopped, so no work can go on.")
        if sets[name].allows_a_look(lineage_audit.lineage, name):
            raise UsageError(f"{name} has a look left, so there is nothing to override.")
        reason = required_text(reason, "An override needs --reason: say why another look is needed.")
        body = Override(lineage=lineage_audit.lineage.id, held_out=name, reason=reason)
        return append_entry(workspace, body, filing, f"override {name}")


def add_deviation(
    workspace: Workspace, entry: Entry | None, reason: str, minor: bool, shortfall: str | None, filing: Filing
) -> Added:
    """Record a deviation that the author reports, or the reason for a phase's shortfall."""
    with workspace.ledger.lock():
        lineage = find_lineage(workspace, entry)
        short_phases = {tally.phase for _, tally in lineage.tallies.values() if tally.gaps}
        if shortfall is not None and shortfall not in short_phases:
            raise UsageError(
                f"No shortfall is on record for a phase {shortfall}. {suggestion(shortfall, short_phases)}"
            )
        if shortfall and minor:
            raise UsageError("A reason does not lift a shortfall's flag. Drop --minor.")
        reason = required_text(reason, "A deviation needs --reason: say what was done, and why.")
        body = ReportedDeviation(lineage=lineage.id, reason=reason, minor=minor, shortfall=shortfall)
        return append_entry(workspace, body, filing, "deviation")


def add_void(
    workspace: Workspace, entry: Entry | None, phase: str, reason: str, labels: Labels, filing: Filing
) -> Added:
    """Record that the finished cells of a phase with these labels no longer count."""
    with workspace.ledger.lock():
        lineage_audit = find_lineage_audit(workspace, entry)
        attempts = _finished_attempts(lineage_audit, phase, labels)
        if not attempts:
            raise UsageError(
                f"None of those cells of {phase} has a result that stands, so there is nothing to void."
            )
        reason = required_text(reason, "Voiding needs --reason: say what the defect is.")
        body = Void(lineage=lineage_audit.lineage.id, attempts=attempts, reason=reason)
        added = append_entry(workspace, body, filing, f"void {phase}")
    _record_verdicts(workspace, lineage_audit)
    return added


def _finished_attempts(lineage_audit: LineageAudit, phase: str, labels: Labels) -> list[str]:
    """Return the hashes of the attempts whose results stand for the cells with these labels."""
    selection = Selection((phase,), labels)
    selection.check(lineage_audit)
    hashes = []
    for label in selection.chosen(lineage_audit)[phase]:
        attempt = lineage_audit.latest.last_attempt(phase, label)
        if attempt and lineage_audit.latest.result(phase, label):
            hashes.append(attempt.record.hash)
    return hashes


def add_stop(workspace: Workspace, entry: Entry | None, reason: str, filing: Filing) -> Added:
    """Record that a lineage has ended. Raises UsageError if it already has."""
    with workspace.ledger.lock():
        lineage_audit = find_lineage_audit(workspace, entry)
        if lineage_audit.lineage.stops:
            raise UsageError(f"Entry {lineage_audit.name} is stopped already.")
        reason = required_text(reason, "Stopping needs --reason: say why the study ends here.")
        body = Stop(lineage=lineage_audit.lineage.id, reason=reason)
        added = append_entry(workspace, body, filing, f"stop entry {lineage_audit.name}")
    _record_verdicts(workspace, lineage_audit)
    return added


def _record_verdicts(workspace: Workspace, lineage_audit: LineageAudit) -> None:
    """Record the verdicts of the groups that are complete, now that the others will never be."""
    from prereg.runner.run import Runner

    Runner(workspace, lineage_audit.lineage.id, Selection(), workspace.watcher).decide()
    commit_records(workspace, f"verdicts of entry {lineage_audit.name}")
    workspace.rebuild_database(only_if_stale=True)
