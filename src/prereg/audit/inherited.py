"""Flags and standing come along with what is adopted, so starting again is no way to shed them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Version
from prereg.audit.standing import is_exploratory
from prereg.audit.wording import planned_and_done
from prereg.registry.format.cells import labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, Reach, names_of
from prereg.registry.format.plan import Adoption

if TYPE_CHECKING:
    from prereg.audit.lineage_audit import LineageAudit


def _donors(lineage_audit: LineageAudit) -> Iterator[tuple[Version, Adoption, LineageAudit, Graph]]:
    for version in lineage_audit.lineage.versions:
        for adoption in version.plan.adoptions:
            if donor := lineage_audit.adopted_from(adoption.version):
                yield version, adoption, donor, lineage_audit.replay.version(adoption.version).graph


def inherited(lineage_audit: LineageAudit) -> Iterator[Deviation]:
    seen: set[tuple[str, str, str, str]] = set()
    for version, adoption, donor, source in _donors(lineage_audit):
        for flag in donor.flags:
            identity = (flag.record.hash, flag.kind, adoption.section, adoption.name)
            if identity not in seen and (nodes := _carried(flag, adoption, source, version.graph)):
                seen.add(identity)
                planned, done = planned_and_done(flag)
                yield Deviation(
                    kind=flag.kind,
                    flagged=True,
                    record=version.record,
                    reason=flag.reason,
                    nodes=nodes,
                    origins=flag.origins,
                    planned=planned,
                    done=f"{done} (in entry {donor.name}, from which {adoption.name} is adopted)",
                )


def explored(lineage_audit: LineageAudit) -> Reach:
    """What was adopted, and was exploratory where it came from."""
    found = Reach()
    for version, adoption, donor, source in _donors(lineage_audit):
        node = Node(adoption.section, adoption.name)
        if node.section == PHASES:
            cells = version.graph.adopted_labels(node.name)
        else:
            cells = source.group_labels(node) if node.section == GATES and source.by(node) else [{}]
        if marked := [cell for cell in cells if is_exploratory(donor, source, node, cell)]:
            found.add(Reach({node: marked}))
    return found


def _carried(flag: Deviation, adoption: Adoption, source: Graph, graph: Graph) -> Reach:
    node = Node(adoption.section, adoption.name)
    if node.section != PHASES:
        return Reach.whole(node) if not flag.nodes.keys().isdisjoint(source.above(node)) else Reach()
    cells = graph.adopted_labels(node.name)
    marked = [cell for other in source.above(node) for cell in flag.nodes.get(other, ())]
    marked += [cell for phase, cell in flag.origins if phase in names_of(PHASES, source.reads(node))]
    return graph.reach(
        node.name, [cell for cell in cells if any(labels_agree(cell, other) for other in marked)]
    )
