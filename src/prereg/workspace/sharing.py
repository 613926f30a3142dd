"""Which tables go into git. Its history is for ever, so the answer is no unless a reader needs them."""

from collections.abc import Iterable, Iterator, Sequence

from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.table import Table
from prereg.registry.format.graph import Graph
from prereg.registry.pins.privacy import file_table_stays_local
from prereg.workspace.workspace import Workspace


def share_tables(
    workspace: Workspace, graphs: Sequence[Graph], phase: str, tables: Iterable[Table]
) -> list[str]:
    """Return those of a phase's tables that an estimate reads, that may be published, and that git lacks."""
    graphs = [graph for graph in graphs if phase in graph.plan.phases]
    estimates = (estimate for graph in graphs for estimate in graph.plan.estimates.values())
    is_read = any(leaf.source == phase for estimate in estimates for leaf in estimate.leaves())
    names = dict.fromkeys(table.file for table in tables if table.file not in workspace.replay().shared)
    if not (is_read and names) or any(stays_local(workspace, graph, phase) for graph in graphs):
        return []
    return list(names)


def _arrived_files(workspace: Workspace) -> Iterator[str]:
    """Yield each file that some lineage recorded after it was registered."""
    for lineage in workspace.replay().lineages.values():
        yield from lineage.late_files()


def stays_local(workspace: Workspace, graph: Graph, name: str) -> bool:
    phase = graph.plan.phases[name]
    if phase.kind == "file":
        return file_table_stays_local(workspace.ledger.git, phase, _arrived_files(workspace))
    if phase.private is not None:
        return phase.private
    if phase.kind == "uses" and workspace.ledger.git.ignored(filter(table_format, phase.all_pins())):
        return True
    # A query can copy any row that it reads, and a phase type usually does.
    return phase.kind != "run" and any(stays_local(workspace, graph, other) for other in phase.reads)
