"""Deviations that are no change to the plan, but to how it was carried out."""

from collections.abc import Callable, Iterator, Sequence

from prereg.audit.deviation import Deviation, bears_on_a_number, decisions_below
from prereg.audit.lineage import Lineage, Try
from prereg.audit.replay import Replay
from prereg.registry.graph import GATES, PHASES, Graph, Node
from prereg.registry.records import Gap
from prereg.words import listing, plural

_BYPASSED = {
    "failed": "bypassed after it failed",
    "undecidable": "bypassed as a broken check: its evidence could not decide it",
    "pending": "bypassed before its check had run",
}


def overrides(lineage: Lineage) -> Iterator[Deviation]:
    for record, override in lineage.overrides:
        nodes = {Node(GATES, override.gate)}
        yield Deviation(
            kind="override",
            flagged=True,
            record=record,
            reason=override.reason,
            nodes=nodes,
            reached=decisions_below(nodes, (version.graph for version in lineage.versions)),
            planned=f"stop unless {override.gate} passes",
            done=f"{override.gate} {_BYPASSED.get(override.verdict, 'bypassed')}",
        )


def reported(lineage: Lineage, decisions: set[Node]) -> Iterator[Deviation]:
    for record, report in lineage.reports:
        if report.shortfall is None:
            yield Deviation(
                kind="reported",
                flagged=not report.minor,
                record=record,
                reason=report.reason,
                nodes=set() if report.minor else decisions,
                done="a departure that the researcher reported" + (" as minor" if report.minor else ""),
            )


def shortfalls(replay: Replay, lineage: Lineage) -> Iterator[Deviation]:
    seen: list[tuple[str, Gap]] = []
    for record, tally in lineage.tallies.values():
        if not (gaps := [gap for gap in tally.gaps if (tally.phase, gap) not in seen]):
            continue
        seen += [(tally.phase, gap) for gap in gaps]
        graph = replay.version(tally.version).graph
        cells = [cell for gap in gaps for cell in gap.cells]
        graphs = (graph, lineage.current.graph) if cells else ()
        nodes = {node for graph in graphs for node in graph.readers(tally.phase, cells)}
        # Waiting behind a gate is not reading, so it takes a reader to make this a flag.
        read = any(not nodes.isdisjoint(graph.reads(node)) for graph in graphs for node in graph.decisions)
        yield Deviation(
            kind="shortfall",
            flagged=read,
            record=record,
            reason=" ".join(
                report.reason for _, report in lineage.reports if report.shortfall == tally.phase
            ),
            nodes=nodes,
            reached=decisions_below(nodes, graphs),
            planned=f"{tally.phase}: {'; '.join(gap.planned for gap in gaps)}",
            done="; ".join(gap.delivered for gap in gaps),
        )


def reruns(
    replay: Replay, lineage: Lineage, methods: Sequence[Deviation], is_free: Callable[[Try], bool]
) -> list[Deviation]:
    """One for each run that gave some cells of a phase other output than they had given before."""
    explained = {node for deviation in methods for node in deviation.nodes}
    explained.update(change.node for deviation in methods for change in deviation.changes)
    found: dict[tuple[str, str], tuple[Deviation, list[Try]]] = {}
    repeated = [
        item for cells in lineage.tries.values() for tries in cells.values() if tries[1:] for item in tries
    ]
    last: dict[tuple[str, str], Try] = {}
    for item in sorted(repeated, key=lambda item: replay.order.position(item.record.hash)):
        if item.status != "done":
            continue
        phase, graph = item.attempt.phase, item.version.graph
        earlier, last[phase, item.label] = last.get((phase, item.label)), item
        replaced = (
            [replay.tries[digest] for digest in item.result.discards if digest in replay.tries]
            if item.result
            else []
        )
        if earlier and not _same_output(earlier, item):
            replaced.append(earlier)
        # Other output from another job is no news if a change of method, or a rerun above it, is on record.
        if not explained.isdisjoint(graph.reads(Node(PHASES, phase))):
            replaced = [other for other in replaced if other.attempt.job == item.attempt.job]
        if replaced and not is_free(item):
            fresh = Deviation(kind="rerun", flagged=False, record=item.record, reason=item.attempt.reason)
            deviation, items = found.setdefault((phase, item.record.path), (fresh, []))
            items.append(item)
            graphs = (graph, lineage.versions[0].graph, lineage.current.graph)
            cell = graph.plan.phases[phase].labels(item.attempt.cell)
            nodes = {node for graph in graphs for node in graph.readers(phase, [cell])}
            explained |= nodes
            _widen(deviation, nodes, graphs)
    for (phase, _), (deviation, items) in found.items():
        cells = (
            f" ({plural(len(items), 'cell')}: {listing((item.label for item in items), 3)})"
            if items[0].label
            else ""
        )
        deviation.planned = f"{phase} runs once"
        deviation.done = f"{phase}{cells} ran again after giving results, and gave other output"
    return [deviation for deviation, _ in found.values()]


def _widen(deviation: Deviation, nodes: set[Node], graphs: Sequence[Graph]) -> None:
    if not nodes <= deviation.nodes:
        deviation.nodes |= nodes
        deviation.reached |= decisions_below(nodes, graphs)
        deviation.flagged |= bears_on_a_number(nodes, graphs)


def _same_output(earlier: Try, later: Try) -> bool:
    """The same rows are the same output, unless a later command reads the whole folder."""
    assert earlier.result and later.result
    if earlier.result.output == later.result.output or later.result.repeats == earlier.record.hash:
        return True
    phases, name = later.version.plan.phases, later.attempt.phase
    if phases[name].kind == "run" and any(
        name in other.reads and other.kind == "run" for other in phases.values()
    ):
        return False
    tables = earlier.result.table, later.result.table
    return tables[0] is not None and tables[1] is not None and tables[0].digest == tables[1].digest
