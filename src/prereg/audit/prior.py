"""Verdicts that rest on scores which the ledger already held when their rules were settled."""

from collections.abc import Sequence

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import comparisons, names_under
from prereg.artifacts.tables.table import Table
from prereg.audit.amendments import Amendments
from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.replay import Replay
from prereg.ledger.record import Record
from prereg.registry.format.graph import ESTIMATES, PHASES, Graph, Node, Reach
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
        attempts = [
            replay.attempts[found.attempt] for found in measured.overlaps if found.attempt in replay.attempts
        ]
        attempts = [item for item in attempts if not _is_upstream(lineage, version, measured.estimate, item)]
        attempts += _met_later(replay, lineage, record, version.plan.estimates.get(measured.estimate))
        for node in version.graph.decisions if attempts else ():
            if Node(ESTIMATES, measured.estimate) not in version.graph.reads(node):
                continue
            settled = amendments.settled_by(node, version).record.hash
            holders = [
                replay.lineage_of(item.version.record.hash)
                for item in attempts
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
    holding = {entry for node in nodes for names in held[node].values() for entry in names}
    entries = sorted(holding, key=lambda entry: (len(entry), entry))
    deviation = Deviation(
        kind="prior_results",
        flagged=True,
        record=next(record for node, (record, _) in seen_in.items() if node in nodes),
        nodes=Reach.whole(*nodes),
        planned="decide on scores that were not yet known",
        done=f"the scores behind {listing(estimates)} were already held by entry {listing(entries)}",
    )
    return [deviation], declared


def _is_upstream(lineage: Lineage, version: Version, estimate: str, item: Attempt) -> bool:
    """Whether an attempt is the lineage's own, on results that the estimate reads. Amendments judge those."""
    if not any(own.record is item.record for own in lineage.attempts_of(item.body.phase)):
        return False
    if estimate not in version.plan.estimates:
        return True
    read = version.graph.reads(Node(ESTIMATES, estimate))
    return not read.isdisjoint(item.version.graph.reads(Node(PHASES, item.body.phase)))


def holds_the_same(others: Sequence[Attempt], own: Sequence[Attempt], tables: Sequence[Table]) -> bool:
    """Whether other attempts have the very rows of these tables, which `own` gave, however few they are.

    Equal tables could be chance, unless they come from a file, or from one job.
    """
    digests = {item.table.digest for item in others if item.table}
    if not (all(table.digest in digests for table in tables) and any(table.rows for table in tables)):
        return False
    jobs = {item.body.job for item in others}
    return any(item.planned.kind == "file" or item.body.job in jobs for item in own)


def _met_later(
    replay: Replay, lineage: Lineage, measuring: Record, estimate: Estimate | None
) -> list[Attempt]:
    """Another plan's attempts that have the estimate's tables, from a branch that its run could not see."""
    if not (estimate and replay.order.has_branched):
        return []

    def was_seen(item: Attempt) -> bool:
        return replay.order.precedes(item.record.hash, measuring.hash)

    found: list[Attempt] = []
    for source in {leaf.source for leaf in estimate.leaves()}:
        cells = lineage.attempts.get(source, {}).values()
        done = ([item for item in attempts if item.status == "done" and was_seen(item)] for attempts in cells)
        for own in (attempts[-1] for attempts in done if attempts):
            if not (own.table and own.table.rows):
                continue
            holders = [
                item
                for item in replay.holding[own.table.digest]
                if replay.lineage_of(item.version.record.hash) is not lineage
                and holds_the_same([item], [own], [own.table])
            ]
            if not holders:
                return []
            found += holders
    return [item for item in found if not was_seen(item)]


def _turns_on(graph: Graph, decision: Node, held: set[str]) -> bool:
    """Whether some comparison reads known scores alone. A known baseline against a new arm is not one."""
    for rule in graph.rules(decision):
        for comparison in comparisons(rule):
            estimates = graph.plan.estimates.keys() & names_under(comparison)
            if estimates and estimates <= held:
                return True
    return False
