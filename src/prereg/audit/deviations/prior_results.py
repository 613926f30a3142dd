"""Verdicts that rest on scores which the ledger already held when their rules were settled.

Records say which earlier tables hold an estimate's scores. Such a verdict is `existing_data` if its plan said
so with `reuses`, or if its rule was registered before the scores were known. Otherwise it is flagged.
A plan with only estimates decides nothing, so on known scores it is `existing_data` with no flag.
"""

from collections import defaultdict
from collections.abc import Sequence

from prereg.analyses.estimate import Estimate
from prereg.artifacts.tables.table import Table
from prereg.audit.claims import Claim
from prereg.audit.definitions import rule_key, turns_on
from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.replay import Replay
from prereg.audit.tries import Tries
from prereg.audit.unscored_work import UnscoredWork
from prereg.ledger.record import Record
from prereg.registry.format.graph import ESTIMATES, Graph, Node
from prereg.registry.format.records import EstimateRecord
from prereg.words import listing


class PriorResults:
    """Finds the known scores behind one lineage's verdicts, and keeps what follows from them."""

    def __init__(self, verdicts: LineageVerdicts, tries: Tries, unscored_work: UnscoredWork) -> None:
        self._unscored_work = unscored_work
        self._verdicts = verdicts
        self._tries = tries
        self._replay = verdicts.replay
        self._holders: dict[Node, dict[str, list[Attempt]]] = defaultdict(dict)
        """For each decision, the attempts that held the scores of each of its estimates."""
        self._found_in: dict[Node, tuple[Record, Graph]] = {}
        self.declared: set[Node] = set()
        """The decisions on scores that their plan said it would reuse."""
        self.under_earlier_rule: set[Node] = set()
        """The decisions on known scores whose rule was registered before those were known."""
        self.described: set[Node] = set()
        """The estimates of known scores, if the plan has no decisions."""

        for record, measured, name in verdicts.history.estimate_records():
            self._take(record, measured, name)
        flagged = []
        for decision, held in self._holders.items():
            graph = self._found_in[decision][1]
            if not turns_on(graph, decision, set(held)):
                continue
            if self._has_earlier_rule(graph, decision):
                self.under_earlier_rule.add(decision)
            else:
                flagged.append(decision)
        self.found = [self._deviation(flagged)] if flagged else []

    def _take(self, record: Record, measured: EstimateRecord, name: str) -> None:
        """Note which decisions had been settled only after one recorded estimate's scores were known."""
        replay, history = self._replay, self._verdicts.history
        graph = history.graph_of(measured.version)
        holders = self._unscored_work.same_output(history.claims_of(graph), name, measured.version)
        if not (holders or measured.overlaps or replay.order.has_branched):
            return
        version = replay.version(measured.version)
        estimate = version.plan.estimates.get(measured.estimate)
        holders += _met_later(replay, history.as_recorded, record, estimate)
        for overlap in measured.overlaps:
            holder = replay.attempts.get(overlap.attempt)
            if holder and not history.is_own_input(holder, graph, name):
                holders.append(holder)
        if not holders:
            return
        if not graph.decisions:
            first = next(item for item in history.lineage.versions if name in item.plan.estimates)
            if not all(replay.order.precedes(first.record.hash, holder.record.hash) for holder in holders):
                self.described.add(Node(ESTIMATES, name))
        for decision in graph.decisions:
            if Node(ESTIMATES, name) not in graph.reads(decision):
                continue
            settled = self._settled(decision, measured.version)
            earlier = [holder for holder in holders if not replay.order.precedes(settled, holder.record.hash)]
            # One declared source accounts for the scores, however many other entries have reused them too.
            if any(self._replay.maker_of(holder).id in version.body.reused for holder in earlier):
                self.declared.add(decision)
            elif earlier:
                self._holders[decision].setdefault(name, []).extend(earlier)
                self._found_in[decision] = (self._found_in.get(decision, (record, graph))[0], graph)

    def _settled(self, decision: Node, version: str) -> str:
        """Return the last entry, up to the one with this hash, that changed what a decision depends on."""
        position = self._replay.order.position
        entries = [entry.record.hash for entry in self._verdicts.amendments.settled[decision]]
        earlier = [entry for entry in entries if position(entry) <= position(version)]
        return earlier[-1] if earlier else version

    def _has_earlier_rule(self, graph: Graph, decision: Node) -> bool:
        """Return whether some holder had registered this very rule, and came to the same verdict by it.

        Another verdict would show that the scores were not left as they were.
        """
        key = rule_key(graph, decision)
        verdicts = {"pending", "untested"}
        for holders in self._holders[decision].values():
            # Only the first plan to hold the scores can have registered a rule before they were known.
            first = min(holders, key=lambda holder: self._replay.order.position(holder.record.hash))
            other = self._tries.verdicts(self._replay.maker_of(first))
            found = set() if other.lineage is self._verdicts.lineage else _verdicts_by_rule(other, key)
            if not found:
                return False
            verdicts |= found
        return self._verdicts.current.verdict(decision).verdict in verdicts

    def _deviation(self, decisions: list[Node]) -> Deviation:
        estimates: set[str] = set()
        entries: set[str] = set()
        for decision in decisions:
            for name, holders in self._holders[decision].items():
                estimates.add(name)
                entries.update(self._replay.lineage_name(self._replay.maker_of(holder)) for holder in holders)
        names = listing(sorted(estimates))
        by_number = sorted(entries, key=lambda entry: (len(entry), entry))
        return Deviation(
            kind="prior_results",
            flagged=True,
            record=self._found_in[decisions[0]][0],
            marks=set(map(Claim, decisions)),
            planned="decide on scores that were not yet known",
            done=f"the scores behind {names} were already held by entry {listing(by_number)}",
        )


def _verdicts_by_rule(verdicts: LineageVerdicts, key: str) -> set[str]:
    """Return the verdicts of those decisions that a lineage registered in good time with a certain rule."""
    found = set()
    for decision in set(verdicts.decisions()) - verdicts.amendments.additions.on_existing_results:
        evaluator = verdicts.registered(decision)
        if decision in evaluator.graph and rule_key(evaluator.graph, decision) == key:
            found.add(evaluator.verdict(decision).verdict)
    return found


def holds_the_same(others: Sequence[Attempt], own: Sequence[Attempt], tables: Sequence[Table]) -> bool:
    """Return whether other attempts have the very rows of these tables, which `own` gave, however few.

    Equal tables could be chance, unless they come from a file, or from one job.
    """
    digests = {attempt.table.digest for attempt in others if attempt.table}
    if not (all(table.digest in digests for table in tables) and any(table.rows for table in tables)):
        return False
    jobs = {attempt.body.job for attempt in others}
    return any(attempt.planned.kind == "file" or attempt.body.job in jobs for attempt in own)


def _met_later(
    replay: Replay, lineage: Lineage, measuring: Record, estimate: Estimate | None
) -> list[Attempt]:
    """Return other plans' attempts that have an estimate's tables, from a branch that it never saw."""
    if not (estimate and replay.order.has_branched):
        return []

    def was_seen(attempt: Attempt) -> bool:
        return replay.order.precedes(attempt.record.hash, measuring.hash)

    found: list[Attempt] = []
    for source in {leaf.source for leaf in estimate.leaves()}:
        for attempts in lineage.attempts.get(source, {}).values():
            finished = [attempt for attempt in attempts if attempt.status == "done" and was_seen(attempt)]
            if not finished or not finished[-1].rows:
                continue
            holders = _other_holders(replay, lineage, finished[-1])
            if not holders:
                return []
            found += holders
    return [attempt for attempt in found if not was_seen(attempt)]


def _other_holders(replay: Replay, lineage: Lineage, own: Attempt) -> list[Attempt]:
    assert own.table
    holders = []
    for attempt in replay.holding[own.table.digest]:
        is_another_plans = replay.maker_of(attempt) is not lineage
        if is_another_plans and holds_the_same([attempt], [own], [own.table]):
            holders.append(attempt)
    return holders
