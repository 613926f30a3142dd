"""Facts about a verdict that its numbers do not show, where no rule can tell what they mean."""

from prereg.analyses.estimate import ROUNDING
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import label_text
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Node
from prereg.report.summary.readings import readings
from prereg.report.summary.structs import Doubt


def find_doubts(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    """Return the doubts about a gate or a hypothesis, as its plan now has it."""
    return [
        *_copies(lineage_audit, decision),
        *_unscored_runs(lineage_audit, decision),
        *_cross_checks(lineage_audit, decision),
        *_ties(lineage_audit, decision),
    ]


def _copies(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    history = lineage_audit.history
    doubts = []
    for name in history.current.graph.estimates_read(decision):
        if files := history.files_with_scores.get(name):
            doubts.append(Doubt("copied", history.renames.latest(ESTIMATES, name), sorted(files)))
    return doubts


def _unscored_runs(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    doubts = []
    for phase, attempts in lineage_audit.unscored_work.behind(decision).items():
        entries = dict.fromkeys(lineage_audit.replay.name(attempt.version.record) for attempt in attempts)
        doubts.append(Doubt("unscored", lineage_audit.history.renames.latest(PHASES, phase), list(entries)))
    return doubts


def _cross_checks(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    plans = [version.plan for version in lineage_audit.lineage.versions if version.plan.cross_checks]
    if not plans or decision.section != GATES:
        return []
    from prereg.registry.checks.cross_checks import commands_given_cross_checks

    gate = lineage_audit.history.renames.latest(*decision)
    if gate not in lineage_audit.plan.gates:
        return []
    commands = commands_given_cross_checks(lineage_audit.graph, plans, gate)
    return [Doubt("cross_check", phase, columns) for phase, columns in commands.items()]


def _ties(lineage_audit: LineageAudit, decision: Node) -> list[Doubt]:
    """Arms with the same scores tie in every group, whatever else their outputs hold."""
    doubts = []
    for reading in readings(lineage_audit.current, decision):
        estimate = lineage_audit.current.plan.estimates[reading.estimate]
        if len(estimate.compare) != 1:
            continue
        statistic = statistic_of(estimate)
        if statistic.compares_arms and statistic.is_share:  # No share of pairs tells ties from losses.
            continue
        no_effect = statistic.no_effect()
        for leaf in estimate.leaves():
            values = [item.value for item in reading.values if leaf.admits(item.group)]
            if values and all(value is not None and abs(value - no_effect) <= ROUNDING for value in values):
                [arms] = leaf.compare.values()
                doubts.append(Doubt("tie", reading.estimate, sorted(map(label_text, arms))))
    return doubts
