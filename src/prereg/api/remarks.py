"""Entries that say something about a plan without changing it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.api.adding import PLAIN, Added, Filing, add, required
from prereg.api.given import Entry, LabelsLike, as_cell, entry_name
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.records import Note, Override, ReportedDeviation, Stop, Void
from prereg.runner.selection import Selection
from prereg.words import suggestion

if TYPE_CHECKING:
    from prereg.api.study import Study


def add_note(study: Study, text: str, *, entry: Entry | None = None, filing: Filing = PLAIN) -> Added:
    replay = study.workspace.replay() if entry else None
    about = replay.name(replay.entry(entry_name(entry))) if replay and entry else None
    return add(study, Note(text=required(text, "A note needs some text."), about=about), filing, "note")


def add_override(
    study: Study,
    *,
    entry: Entry | None = None,
    gate: str,
    reason: str,
    cell: LabelsLike | None = None,
    filing: Filing = PLAIN,
) -> Added:
    """Let work go past one gate that has not passed. Its verdict stays, and all below it is flagged."""
    with study.workspace.ledger.lock():
        lineage_audit = study.lineage_audit(entry)
        labels = gate_labels(lineage_audit, gate, cell)
        if lineage_audit.lineage.stops:
            raise UsageError(f"Entry {lineage_audit.name} was stopped, so no work can go on.")
        if (verdict := lineage_audit.current.blocking_verdict(gate, labels)) is None:
            why = (
                "already lets that work go on"
                if lineage_audit.current.not_passed(gate, labels)
                else "has passed"
            )
            raise UsageError(f"{gate} {why}, so there is nothing to override.")
        reason = required(reason, "An override needs --reason: say why work should go on.")
        body = Override(
            lineage=lineage_audit.lineage.id, gate=gate, verdict=verdict, reason=reason, cell=labels
        )
        return add(study, body, filing, f"override {gate}")


def gate_labels(lineage_audit: LineageAudit, gate: str, cell: LabelsLike | None) -> Labels:
    """Check that there is such a gate, and that `cell` names some of its groups or of the plan's cells."""
    if gate not in lineage_audit.plan.gates:
        raise UsageError(
            f"Entry {lineage_audit.name} has no gate {gate}. {suggestion(gate, lineage_audit.plan.gates)}"
        )
    asked, groups = as_cell(cell), lineage_audit.graph.group_labels(Node(GATES, gate))
    if not any(asked.items() <= group.items() for group in groups):
        Selection(cell=asked).check(lineage_audit)
    return asked


def add_deviation(
    study: Study,
    *,
    entry: Entry | None = None,
    reason: str,
    minor: bool = False,
    shortfall: str | None = None,
    filing: Filing = PLAIN,
) -> Added:
    """Report a departure that prereg cannot see, or explain the `shortfall` that it found in a phase."""
    with study.workspace.ledger.lock():
        lineage = study.lineage(entry)
        short = {tally.phase for _, tally in lineage.tallies.values() if tally.gaps}
        if shortfall is not None and shortfall not in short:
            raise UsageError(
                f"No shortfall is on record for a phase {shortfall}. {suggestion(shortfall, short)}"
            )
        if shortfall and minor:
            raise UsageError("A reason does not lift a shortfall's flag. Drop --minor.")
        reason = required(reason, "A deviation needs --reason: say what was done, and why.")
        return add(
            study,
            ReportedDeviation(lineage=lineage.id, reason=reason, minor=minor, shortfall=shortfall),
            filing,
            "deviation",
        )


def add_void(
    study: Study,
    *,
    entry: Entry | None = None,
    phase: str,
    reason: str,
    cell: LabelsLike | None = None,
    filing: Filing = PLAIN,
) -> Added:
    """Withdraw finished cells from the current verdicts, for a defect found later. Registered ones stay."""
    with study.workspace.ledger.lock():
        lineage_audit, selection = study.lineage_audit(entry), Selection((phase,), as_cell(cell))
        selection.check(lineage_audit)
        finished = [
            label
            for label in selection.chosen(lineage_audit)[phase]
            if lineage_audit.latest.result(phase, label)
        ]
        attempts = [
            item.record.hash
            for label in finished
            if (item := lineage_audit.latest.last_attempt(phase, label))
        ]
        if not attempts:
            raise UsageError(
                f"None of those cells of {phase} has a result that stands, so there is nothing to void."
            )
        reason = required(reason, "Voiding needs --reason: say what the defect is.")
        added = add(
            study,
            Void(lineage=lineage_audit.lineage.id, attempts=attempts, reason=reason),
            filing,
            f"void {phase}",
        )
    _decide(study, lineage_audit)
    return added


def add_stop(study: Study, *, entry: Entry | None = None, reason: str, filing: Filing = PLAIN) -> Added:
    """End a lineage for good. It keeps its verdicts, and what it had not reached is untested."""
    with study.workspace.ledger.lock():
        lineage_audit = study.lineage_audit(entry)
        if lineage_audit.lineage.stops:
            raise UsageError(f"Entry {lineage_audit.name} is stopped already.")
        reason = required(reason, "Stopping needs --reason: say why the study ends here.")
        added = add(
            study,
            Stop(lineage=lineage_audit.lineage.id, reason=reason),
            filing,
            f"stop entry {lineage_audit.name}",
        )
    _decide(study, lineage_audit)
    return added


def _decide(study: Study, lineage_audit: LineageAudit) -> None:
    """Record the verdicts of the groups that are whole, now that the others are known to be out."""
    from prereg.runner.run import Runner

    Runner(study.workspace, lineage_audit.lineage.id, Selection(), study.watcher).decide()
    study.save(f"verdicts of entry {lineage_audit.name}")
    study.workspace.rebuild_database(only_if_stale=True)
