"""Deviations that are no change to the plan, but to how it was carried out."""

from collections.abc import Callable, Iterator, Sequence

from prereg.audit.deviation import Deviation, decisions_below
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.replay import Replay
from prereg.audit.verdicts.outputs import same_output
from prereg.registry.format.cells import Labels, cell_label, labels_agree, labels_as_text
from prereg.registry.format.graph import GATES, PHASES, Node, Reach
from prereg.registry.format.records import Gap
from prereg.words import listing, plural

_BYPASSED = {
    "failed": "bypassed after it failed",
    "undecidable": "bypassed as a broken check: its evidence could not decide it",
    "pending": "bypassed before its check had run",
}


def overrides(lineage: Lineage) -> Iterator[Deviation]:
    for record, override in lineage.overrides:
        nodes = Reach({Node(GATES, override.gate): [override.cell]})
        scope = f" for {cell_label(override.cell)}" if override.cell else ""
        yield Deviation(
            kind="override",
            flagged=True,
            record=record,
            reason=override.reason,
            nodes=nodes,
            reached=decisions_below(nodes, (version.graph for version in lineage.versions)),
            planned=f"stop unless {override.gate} passes",
            done=f"{override.gate} {_BYPASSED.get(override.verdict, 'bypassed')}{scope}",
        )


def reported(lineage: Lineage, decisions: set[Node]) -> Iterator[Deviation]:
    for record, report in lineage.reports:
        if report.shortfall is None:
            yield Deviation(
                kind="reported",
                flagged=not report.minor,
                record=record,
                reason=report.reason,
                nodes=Reach() if report.minor else Reach.whole(*decisions),
                done="a departure that the researcher reported" + (" as minor" if report.minor else ""),
            )


def voids(replay: Replay, lineage: Lineage) -> Iterator[Deviation]:
    for record, void in lineage.voids:
        attempts = [replay.attempts[digest] for digest in void.attempts]
        deviation = Deviation(kind="reported", flagged=True, record=record, reason=void.reason)
        for item in attempts:
            _add_cell(deviation, lineage, item)
        deviation.planned, deviation.done = "every result stands", f"voided {_cells_named(attempts)}"
        yield deviation


def shortfalls(replay: Replay, lineage: Lineage) -> Iterator[Deviation]:
    seen: list[tuple[str, Gap]] = []
    for record, tally in lineage.tallies.values():
        if not (gaps := [gap for gap in tally.gaps if (tally.phase, gap) not in seen]):
            continue
        seen += [(tally.phase, gap) for gap in gaps]
        graph = replay.version(tally.version).graph
        cells = [labels_as_text(cell) for gap in gaps for cell in gap.cells]
        graphs = (graph, lineage.current.graph)
        nodes = Reach.of(graphs, tally.phase, cells)
        # Waiting behind a gate is not reading, so it takes a reader to make this a flag.
        read = any(
            not nodes.keys().isdisjoint(graph.reads(node)) for graph in graphs for node in graph.decisions
        )
        reasons = [report.reason for _, report in lineage.reports if report.shortfall == tally.phase]
        yield Deviation(
            kind="shortfall",
            flagged=read,
            record=record,
            reason=" ".join(reasons),
            nodes=nodes,
            origins=[(tally.phase, cell) for cell in cells],
            reached=decisions_below(nodes, graphs),
            planned=f"{tally.phase}: {'; '.join(gap.planned for gap in gaps)}",
            done="; ".join(gap.delivered for gap in gaps),
        )


def reruns(
    replay: Replay, lineage: Lineage, methods: Sequence[Deviation], is_free: Callable[[Attempt], bool]
) -> list[Deviation]:
    """One for each run that gave some cells of a phase other output than they had given before."""
    changed = {node for method in methods for node in method.nodes}
    changed.update(change.node for method in methods for change in method.changes)
    causes = list(methods)
    found: dict[tuple[str, str], tuple[Deviation, list[Attempt]]] = {}
    by_cell = (attempts for cells in lineage.attempts.values() for attempts in cells.values())
    repeated = [item for attempts in by_cell if len(attempts) > 1 for item in attempts]
    last: dict[tuple[str, str], Attempt] = {}
    for item in sorted(repeated, key=lambda item: replay.order.position(item.record.hash)):
        if item.status != "done":
            continue
        phase, graph = item.body.phase, item.version.graph
        earlier, last[phase, item.label] = last.get((phase, item.label)), item
        replaced = [replay.attempts[digest] for digest in item.discards if digest in replay.attempts]
        if earlier and not same_output(earlier, item):
            replaced.append(earlier)
        # Other output from another job is no news if a change of method, or a rerun above it, is on record.
        if replaced and not changed.isdisjoint(graph.reads(Node(PHASES, phase))) and _is_marked(item, causes):
            replaced = [other for other in replaced if other.body.job == item.body.job]
        if replaced and not is_free(item):
            fresh = Deviation(kind="rerun", flagged=False, record=item.record, reason=item.body.reason)
            deviation, items = found.setdefault((phase, item.record.path), (fresh, []))
            items.append(item)
            _add_cell(deviation, lineage, item)
            changed.add(Node(PHASES, phase))
            causes += [deviation] if deviation is fresh else []
    for (phase, _), (deviation, items) in found.items():
        deviation.planned = f"{phase} runs once"
        deviation.done = f"{_cells_named(items)} ran again after giving results, and gave other output"
    return [deviation for deviation, _ in found.values()]


def _is_marked(item: Attempt, causes: Sequence[Deviation]) -> bool:
    """Whether one of these reaches the numbers that a cell enters, if it enters any.

    A proven swap reaches none, since it claims to change none. Nor does a change to another group.
    """
    graph, phase = item.version.graph, item.body.phase
    entered = graph.reach(phase, [_labels(item)])
    for marks in (cause.nodes for cause in causes):
        if not marks.keys().isdisjoint(graph.reads(Node(PHASES, phase))):
            return True
        for node in entered.keys() & marks.keys():
            if any(labels_agree(cell, mark) for cell in entered[node] for mark in marks[node]):
                return True
    return not entered


def _labels(item: Attempt) -> Labels:
    return item.version.graph.labels(item.body.phase)[item.label]


def _cells_named(attempts: Sequence[Attempt]) -> str:
    cells = f" ({plural(len(attempts), 'cell')}: {listing((item.label for item in attempts), 3)})"
    return "".join(item.body.phase + (cells if item.label else "") for item in attempts[:1])


def _add_cell(deviation: Deviation, lineage: Lineage, item: Attempt) -> None:
    phase, graphs = item.body.phase, (item.version.graph, lineage.versions[0].graph, lineage.current.graph)
    labels = _labels(item)
    nodes = Reach.of(graphs, phase, [labels])
    if not nodes.keys() <= deviation.nodes.keys():
        deviation.reached |= decisions_below(nodes, graphs)
        deviation.flagged = True
    deviation.nodes.add(nodes)
    deviation.origins.append((phase, labels))
