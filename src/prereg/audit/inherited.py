"""Flags and standing come along with what is adopted, so starting again is no way to shed them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prereg.audit.deviation import Deviation
from prereg.audit.lineage import Version
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.standing import is_exploratory
from prereg.audit.wording import planned_and_done
from prereg.registry.format.cells import labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, Reach, names_of
from prereg.registry.format.plan import Adoption


class AdoptionSource(NamedTuple):
    """One adopted phase, estimate or gate, with the audit of the lineage that it came from."""

    version: Version
    """The entry that adopts it."""
    adoption: Adoption
    graph: Graph
    """The plan that it was taken from."""
    verdicts: LineageVerdicts
    flags: list[Deviation]
    explored: Reach


def inherited_flags(sources: Iterable[AdoptionSource]) -> Iterator[Deviation]:
    """Yield each flag that reached an adopted item where it came from, once for that item."""
    seen: set[tuple[str, str, str, str]] = set()
    for source in sources:
        adoption = source.adoption
        for flag in source.flags:
            identity = (flag.record.hash, flag.kind, adoption.section, adoption.name)
            if identity in seen:
                continue
            nodes = _carried(flag, adoption, source.graph, source.version.graph)
            if not nodes:
                continue
            seen.add(identity)
            planned, done = planned_and_done(flag)
            yield Deviation(
                kind=flag.kind,
                flagged=True,
                record=source.version.record,
                reason=flag.reason,
                nodes=nodes,
                origins=flag.origins,
                planned=planned,
                done=f"{done} (in entry {source.verdicts.name}, from which {adoption.name} is adopted)",
            )


def inherited_exploration(sources: Iterable[AdoptionSource]) -> Reach:
    """Return the adopted cells and groups that were exploratory where they came from."""
    explored = Reach()
    for source in sources:
        node = Node(source.adoption.section, source.adoption.name)
        if node.section == PHASES:
            groups = source.version.graph.adopted_labels(node.name)
        elif node.section == GATES and source.graph.by(node):
            groups = source.graph.group_labels(node)
        else:
            groups = [{}]
        for group in groups:
            if is_exploratory(source.verdicts, source.explored, source.graph, node, group):
                explored.add(Reach({node: [group]}))
    return explored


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
