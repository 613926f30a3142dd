"""The other plans that asked what a verdict asks, or what an estimate does that no rule reads."""

from itertools import islice

from msgspec import UNSET

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.tries import Try, cited_tries
from prereg.registry.format.graph import ESTIMATES, Node
from prereg.report.summary.structs import EstimateTries, OtherTry
from prereg.report.summary.turns import summarise_turn

_MOST_OTHER_TRIES = 10


def other_tries(lineage_audit: LineageAudit, node: Node) -> list[OtherTry]:
    """Return how the latest of the other tries ended, oldest first."""
    own = Try(lineage_audit, node)
    others = [_ending_of(other) for other in islice(lineage_audit.tries.others(own), _MOST_OTHER_TRIES)]
    for cited in cited_tries(own)[: _MOST_OTHER_TRIES - len(others)]:
        others.append(OtherTry(cited.label, cited.their_name, cited.registered, cited.current))
    return others[::-1]


def estimate_tries(lineage_audit: LineageAudit) -> dict[str, EstimateTries]:
    """Return the tries of each estimate that no rule reads, unless the verdicts' own tries say as much."""
    tries = lineage_audit.tries
    counts = [tries.number(Try(lineage_audit, node))[1] for node in lineage_audit.decisions()]
    found = {}
    for section, name in lineage_audit.graph.unread_estimates:
        node = lineage_audit.history.renames.node(section, name)
        try_number, count = tries.number(Try(lineage_audit, node))
        others = other_tries(lineage_audit, node)
        if count > max(counts, default=1) or any(other.values is UNSET for other in others):
            found[name] = EstimateTries(try_number, count, others)
    return found


def _ending_of(other: Try) -> OtherTry:
    verdicts, node = other
    if node.section == ESTIMATES:
        name = verdicts.history.renames.latest(ESTIMATES, node.name)
        if name not in verdicts.plan.estimates:
            return OtherTry(verdicts.name, name, "removed", "removed", values=[])
        values = verdicts.current.reported_values(name)
        state = "estimated" if values else "pending"
        return OtherTry(verdicts.name, name, state, state, values=values)
    registered, current = verdicts.verdicts(node)
    turn = summarise_turn(registered, current) if registered.groups or current.groups else None
    return OtherTry(verdicts.name, node.name, registered.verdict, current.verdict, turn)
