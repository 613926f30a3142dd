"""The held-out sets that keep a cell from starting."""

from collections.abc import Iterator

from prereg.audit.claims import CellId, reachable_cells
from prereg.audit.lineage_audit import LineageAudit


def sets_in_the_way(lineage_audit: LineageAudit, name: str, label: str) -> list[str]:
    """Return the sets that a cell, or an unfinished cell that it reads, would open and may not.

    A smoke run may open none. A reproduction may open any, since it only repeats a look.
    """
    lineage = lineage_audit.lineage
    if lineage.is_smoke and lineage_audit.plan.held_out:
        cells = _with_unfinished_sources(lineage_audit, CellId(name, label))
        return sorted({held for cell in cells for held in lineage_audit.plan.phases[cell.phase].opens})

    names = []
    for held in lineage_audit.held_sets:
        if held.looks.allows_a_look(lineage, held.name):
            continue
        for cell in _with_unfinished_sources(lineage_audit, CellId(name, label)):
            # Output that is only read again, by other columns, opens nothing.
            if held.looks.would_begin_a_look(lineage, *cell) and not lineage_audit.latest.rereadable(*cell):
                names.append(held.name)
                break
    return names


def _with_unfinished_sources(lineage_audit: LineageAudit, cell: CellId) -> set[CellId]:
    """Return a cell, and the cells that must run before it can."""
    graph = lineage_audit.graph

    def unfinished_sources(reader: CellId) -> Iterator[CellId]:
        for source in graph.plan.phases[reader.phase].reads:
            for label in graph.matching_cells(*reader, source):
                if not lineage_audit.latest.result(source, label):
                    yield CellId(source, label)

    return reachable_cells([cell], unfinished_sources)
