"""Flags and standing come along with what is adopted, so starting again is no way to shed them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prereg.audit.claims import CellId, Claim, claims_reading_cells
from prereg.audit.deviation import Deviation
from prereg.audit.history import History
from prereg.audit.lineage import Version
from prereg.audit.wording import planned_and_done
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node


class Donation(NamedTuple):
    """One adopted phase, estimate or gate, and what was known of it where it came from."""

    version: Version
    """The entry that adopts it."""
    node: Node
    donor: str
    """The number of the entry that it came from."""
    node_there: Node
    graph_there: Graph
    flags: list[Deviation]
    """The flags of the entry that it came from."""


def inherited_flags(history: History, donations: Iterable[Donation]) -> Iterator[Deviation]:
    """Yield each flag that reached an adopted item where it came from, once for that item."""
    seen: set[tuple[str, str, Node]] = set()
    for donation in donations:
        for flag in donation.flags:
            identity = (flag.record.hash, flag.kind, donation.node)
            rows = _rows_flagged(flag, donation) if identity not in seen else []
            marks = claims_reading(history, donation, rows)
            if not marks:
                continue
            seen.add(identity)
            planned, done = planned_and_done(flag)
            yield Deviation(
                kind=flag.kind,
                flagged=True,
                record=donation.version.record,
                reason=flag.reason,
                marks=marks,
                origins=flag.origins,
                planned=planned,
                done=f"{done} (in entry {donation.donor}, from which {donation.node.name} is adopted)",
            )


def _rows_flagged(flag: Deviation, donation: Donation) -> list[Labels]:
    """Return the labels of an adopted item's rows that a flag reached. Labels without keys stand for all."""
    node, graph = donation.node_there, donation.graph_there
    if node.section == GATES:
        return [{}] if node in flag.reached else []
    rows = [labels for phase, labels in flag.origins if Node(PHASES, phase) in graph.reads(node)]
    rows += [claim.labels for claim in flag.marks if claim.node in graph.above(node)]
    for change in flag.changes:
        if change.node.section != PHASES and change.node in graph.reads(node):
            rows.append({})
    return rows


def claims_reading(history: History, donation: Donation, rows: list[Labels]) -> set[Claim]:
    """Return the claims of the adopting lineage that read those rows of an adopted item."""
    node = donation.node
    if not rows or node.section == GATES:
        return {Claim(node)} if rows else set()
    found: set[Claim] = set()
    for claims in (history.claims_of(donation.version.graph), history.current):
        if node not in claims.graph:
            continue
        if node.section != PHASES:
            found.update(claim for claim in claims.all if node in claims.graph.reads(claim.node))
            continue
        cells = set()
        for label in claims.plan.phases[node.name].adopted:
            if any(labels_agree(claims.graph.labels(node.name)[label], labels) for labels in rows):
                cells.add(CellId(node.name, label))
        found |= claims_reading_cells([claims], cells)
    return found
