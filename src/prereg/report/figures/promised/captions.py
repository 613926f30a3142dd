"""What the report says under a registered figure: what its marks are, and what happened after results."""

from prereg.analyses.description import describe_estimate
from prereg.audit.agreement import Agreement, agreement
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.changes import Change
from prereg.audit.plans.figures import is_missing_from, subject_of
from prereg.audit.plans.roles import Role
from prereg.registry.format.figure import FIGURES, Figure
from prereg.registry.format.graph import ESTIMATES
from prereg.registry.format.plan import Plan
from prereg.report.wording.definitions import define_estimate


def describe_marks(plan: Plan, figure: Figure) -> str:
    """Return sentences that define what a figure shows, whatever its own labels and caption say."""
    if figure.kind == "distribution":
        definition = describe_estimate(figure.rows()).removeprefix("mean of ")
        return (
            f"The rows of {figure.source}: {definition}. The dot is the median, and the line the middle half."
        )
    return " ".join(define_estimate(plan, name) for name in figure.estimates)


def history_notes(lineage_audit: LineageAudit, name: str) -> list[str]:
    """Return a sentence for each way in which a figure of the latest plan is not as it was registered."""
    figure = lineage_audit.history.current.plan.figures[name]
    notes = []
    for deviation in lineage_audit.deviations:
        for change in deviation.changes:
            if what := _what_it_did(lineage_audit, change, name, figure):
                notes.append(f"Entry {lineage_audit.replay.name(deviation.record)} {what} after results.")
    if _has_replaced_rows(lineage_audit, figure):
        notes.append("It has the latest values, and their rows have replaced others.")
    if lineage_audit.flags:
        notes.append("It has the latest values, from a study with a flagged deviation.")
    return list(dict.fromkeys(notes))


def _has_replaced_rows(lineage_audit: LineageAudit, figure: Figure) -> bool:
    """Return whether any cell that a figure shows has finished more than once, with other rows."""
    history = lineage_audit.history
    for estimate in history.current.plan.estimates_shown(figure):
        for leaf in estimate.leaves():
            for label in history.current.graph.cells_admitted(leaf):
                attempts = history.lineage.own_attempts(leaf.source, label)
                outputs = [item for item in attempts if item.status == "done" and item.rows]
                if outputs and agreement(outputs[0], outputs[-1]) is not Agreement.SAME:
                    return True
    return False


def _what_it_did(lineage_audit: LineageAudit, change: Change, name: str, figure: Figure) -> str:
    """Return what a change did to a figure, or an empty text if it did nothing."""
    if change.node.section == ESTIMATES and change.node.name in figure.estimates:
        if change.role is Role.WORDING or change.adds_an_item:
            return ""
        return f"changed the estimate {lineage_audit.history.renames.latest(ESTIMATES, change.node.name)}"
    if change.field != FIGURES or change.after is None or subject_of(change.after) != subject_of(figure):
        return ""
    if change.role is Role.WORDING:
        return "restyled this figure" if change.detail == name else ""
    return "added this figure" if is_missing_from(lineage_audit.history.versions[0].plan, figure) else ""
