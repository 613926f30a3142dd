"""How a gate or a hypothesis went from one verdict to another."""

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.gates import Verdict
from prereg.registry.format.graph import Node
from prereg.report.summary.structs import Effect, Outcome, Turn


def summarise_effect(lineage_audit: LineageAudit, node: Node) -> Effect:
    """Return only the name and the two verdicts of a gate or a hypothesis."""
    registered, current = lineage_audit.verdicts(node)
    return Effect(node.name, registered.verdict, current.verdict, summarise_turn(registered, current))


def summarise_turn(before: Verdict, after: Verdict) -> Turn:
    return Turn(_outcome(before), _outcome(after))


def _outcome(verdict: Verdict) -> Outcome:
    return Outcome(verdict.verdict, {", ".join(group): found for group, found in verdict.groups.items()})
