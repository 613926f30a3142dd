"""The summaries of a plan's choices."""

from prereg.analyses.choices import Chosen
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import PHASES
from prereg.report.summary.structs import ChoiceSummary


def summarise_choices(lineage_audit: LineageAudit) -> list[ChoiceSummary]:
    """Return what each finished cell of each choice has chosen."""
    summaries = []
    for name, phase in lineage_audit.plan.phases.items():
        if phase.choice is None:
            continue
        for label in lineage_audit.graph.cells(name):
            made = _choices_made(lineage_audit, name, label)
            current = lineage_audit.latest.result(name, label)
            if current and current.chosen:
                earlier = [chosen for chosen in made if chosen != current.chosen]
                summaries.append(
                    ChoiceSummary(name, label, phase.choice, phase.reads, current.chosen, earlier)
                )
    return summaries


def _choices_made(lineage_audit: LineageAudit, name: str, label: str) -> list[Chosen]:
    """Return each different choice that a cell has made, under any name of its phase, the oldest first."""
    history = lineage_audit.history
    made = []
    for attempt in history.lineage.attempts_at(history.renames.name(PHASES, name), label):
        if attempt.result and attempt.result.chosen and attempt.result.chosen not in made:
            made.append(attempt.result.chosen)
    return made
