"""Verdicts that rest on scores which the ledger already held when their rules were settled."""

from prereg.analyses.rule_syntax import comparisons, names_under
from prereg.audit.amendments import Amendments
from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Lineage
from prereg.audit.replay import Replay
from prereg.ledger.record import Record
from prereg.registry.graph import ESTIMATES, Graph, Node, Reach
from prereg.words import listing


def prior_results(
    replay: Replay, lineage: Lineage, amendments: Amendments
) -> tuple[list[Deviation], set[Node]]:
    """The undeclared cases, and the decisions whose reuse the plan declared."""
    held: dict[Node, dict[str, set[str]]] = {}
    seen_in: dict[Node, tuple[Record, Graph]] = {}
    declared = set()
    for record, measured in lineage.measured.values():
        version = replay.version(measured.version)
        for node in version.graph.decisions if measured.overlaps else ():
            if Node(ESTIMATES, measured.estimate) not in version.graph.reads(node):
                continue
            settled = amendments.settled_by(node, version).record.hash
            tries = [
                replay.tries[found.attempt] for found in measured.overlaps if found.attempt in replay.tries
            ]
            holders = [
                replay.lineage_of(item.version.record.hash)
                for item in tries
                if not replay.order.precedes(settled, item.record.hash)
            ]
            if not holders:
                continue
            # One declared source accounts for the scores, however many other entries have reused them too.
            if any(holder and holder.id in version.body.reused for holder in holders):
                declared.add(node)
            else:
                names = {replay.lineage_name(holder) for holder in holders if holder}
                held.setdefault(node, {}).setdefault(measured.estimate, set()).update(names)
                seen_in.setdefault(node, (record, version.graph))
    nodes = {node for node in held if _turns_on(seen_in[node][1], node, set(held[node]))}
    if not nodes:
        return [], declared
    estimates = sorted({name for node in nodes for name in held[node]})
    entries = sorted(
        {entry for node in nodes for names in held[node].values() for entry in names},
        key=lambda n: (len(n), n),
    )
    deviation = Deviation(
        kind="prior_results",
        flagged=True,
        record=next(record for node, (record, _) in seen_in.items() if node in nodes),
        nodes=Reach.whole(*nodes),
        planned="decide on scores that were not yet known",
        done=f"the scores behind {listing(estimates)} were already held by entry {listing(entries)}",
    )
    return [deviation], declared


def _turns_on(graph: Graph, decision: Node, held: set[str]) -> bool:
    """Whether some comparison reads known scores alone. A known baseline against a new arm is not one."""
    for rule in graph.rules(decision):
        for comparison in comparisons(rule):
            estimates = graph.plan.estimates.keys() & names_under(comparison)
            if estimates and estimates <= held:
                return True
    return False
