"""Changes to which numbers the figures show.

Guarantee: a figure that is dropped once its rows could have been seen is a `shortfall`. It has no flag,
because no verdict reads a figure, and because the report goes on drawing it.
"""

from prereg.audit.claims import CellId, Claim
from prereg.audit.deviation import Judgement
from prereg.audit.plans.changes import Change
from prereg.audit.plans.figures import is_missing_from
from prereg.audit.table.decision_changes import THE_PLAN
from prereg.audit.table.step import Step
from prereg.registry.format.figure import Figure
from prereg.registry.format.graph import PHASES, Graph, Node, names_of


def judge_figure_change(step: Step, change: Change) -> dict[Claim, Judgement]:
    """Return the kind of a change that drops a figure, adds one, or puts one in the place of another."""
    if is_missing_from(step.new.plan, change.before):
        known = _known_of(step, step.old.graph, change.before)
        if known:
            return {THE_PLAN: Judgement("shortfall", known=known)}
    known = _known_of(step, step.new.graph, change.after) if change.after else frozenset()
    return {THE_PLAN: Judgement("extension" if known else "amendment", known=known)}


def _known_of(step: Step, graph: Graph, figure: Figure) -> frozenset[str]:
    """Return what had run of the phases that a figure shows, and of those that they read."""
    cells: set[CellId] = set()
    for estimate in graph.plan.estimates_shown(figure):
        for leaf in estimate.leaves():
            for phase in names_of(PHASES, graph.reads(Node(PHASES, leaf.source))):
                labels = [*graph.cells(phase), *step.history.lineage.attempts.get(phase, ())]
                cells.update(CellId(phase, label) for label in labels)
    return frozenset(step.exposure.glimpses(cells).names)
