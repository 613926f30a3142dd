"""Entries that say something about a plan without changing it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.api.adding import PLAIN, Added, Filing, add, required
from prereg.api.given import Entry, Labels, as_cell, entry_name
from prereg.audit.story import Story
from prereg.errors import UsageError
from prereg.registry.graph import GATES, Node
from prereg.registry.plan import Cell
from prereg.registry.records import Note, Override, Reported, Stop, Void
from prereg.runner.selection import Selection
from prereg.words import suggestion

if TYPE_CHECKING:
    from prereg.api.study import Study


def add_note(study: Study, text: str, *, entry: Entry | None = None, filing: Filing = PLAIN) -> Added:
    replay = study.books.replay() if entry else None
    about = replay.name(replay.entry(entry_name(entry))) if replay and entry else None
    return add(study, Note(text=required(text, "A note needs some text."), about=about), filing, "note")


def add_override(
    study: Study,
    *,
    entry: Entry | None = None,
    gate: str,
    reason: str,
    cell: Labels | None = None,
    filing: Filing = PLAIN,
) -> Added:
    """Let work go past one gate that has not passed. Its verdict stays, and all below it is flagged."""
    with study.books.ledger.lock():
        story = study.story(entry)
        labels = gate_labels(story, gate, cell)
        if story.lineage.stops:
            raise UsageError(f"Entry {story.name} was stopped, so no work can go on.")
        if (verdict := story.current.shut_as(gate, labels)) is None:
            why = "already lets that work go on" if story.current.not_passed(gate, labels) else "has passed"
            raise UsageError(f"{gate} {why}, so there is nothing to override.")
        reason = required(reason, "An override needs --reason: say why work should go on.")
        body = Override(lineage=story.lineage.id, gate=gate, verdict=verdict, reason=reason, cell=labels)
        return add(study, body, filing, f"override {gate}")


def gate_labels(story: Story, gate: str, cell: Labels | None) -> Cell:
    """Check that there is such a gate, and that `cell` names some of its groups or of the plan's cells."""
    if gate not in story.plan.gates:
        raise UsageError(f"Entry {story.name} has no gate {gate}. {suggestion(gate, story.plan.gates)}")
    asked, groups = as_cell(cell), story.graph.group_labels(Node(GATES, gate))
    if not any(asked.items() <= group.items() for group in groups):
        Selection(cell=asked).check(story)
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
    with study.books.ledger.lock():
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
            Reported(lineage=lineage.id, reason=reason, minor=minor, shortfall=shortfall),
            filing,
            "deviation",
        )


def add_void(
    study: Study,
    *,
    entry: Entry | None = None,
    phase: str,
    reason: str,
    cell: Labels | None = None,
    filing: Filing = PLAIN,
) -> Added:
    """Withdraw finished cells from the current verdicts, for a defect found later. Registered ones stay."""
    with study.books.ledger.lock():
        story, selection = study.story(entry), Selection((phase,), as_cell(cell))
        selection.check(story)
        finished = [label for label in selection.chosen(story)[phase] if story.latest.result(phase, label)]
        attempts = [item.record.hash for label in finished if (item := story.latest.last_try(phase, label))]
        if not attempts:
            raise UsageError(
                f"None of those cells of {phase} has a result that stands, so there is nothing to void."
            )
        reason = required(reason, "Voiding needs --reason: say what the defect is.")
        added = add(
            study, Void(lineage=story.lineage.id, attempts=attempts, reason=reason), filing, f"void {phase}"
        )
    _decide(study, story)
    return added


def add_stop(study: Study, *, entry: Entry | None = None, reason: str, filing: Filing = PLAIN) -> Added:
    """End a lineage for good. It keeps its verdicts, and what it had not reached is untested."""
    with study.books.ledger.lock():
        story = study.story(entry)
        if story.lineage.stops:
            raise UsageError(f"Entry {story.name} is stopped already.")
        reason = required(reason, "Stopping needs --reason: say why the study ends here.")
        added = add(study, Stop(lineage=story.lineage.id, reason=reason), filing, f"stop entry {story.name}")
    _decide(study, story)
    return added


def _decide(study: Study, story: Story) -> None:
    """Record the verdicts of the groups that are whole, now that the others are known to be out."""
    from prereg.runner.run import Runner

    Runner(study.books, story.lineage.id, Selection(), study.watcher).decide()
    study.save(f"verdicts of entry {story.name}")
    study.books.rebuild_database(only_if_stale=True)
