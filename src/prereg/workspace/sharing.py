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
    """Return the hashes of those tables that a reader needs, that may be published, and that git lacks.

    `graphs` are versions of one plan. Any of them can make a table needed, and any can keep it local.
    """
    graphs = [graph for graph in graphs if phase in graph.plan.phases]
    if not any(_is_needed(graph, phase) for graph in graphs):
        return []
    already_shared = workspace.replay().shared
    digests = [table.file for table in tables if table.file not in already_shared]
    if not digests or any(stays_local(workspace, graph, phase) for graph in graphs):
        return []
    return list(dict.fromkeys(digests))


def _is_needed(graph: Graph, phase: str) -> bool:
    """Return whether an estimate, a choice or a figure is derived from a phase's table.

    A choice's own row is needed too, to compare its attempts and to search it for known scores.
    """
    if graph.plan.phases[phase].choice:
        return True
    is_chosen_from = any(graph.plan.phases[reader].choice for reader in graph.phases_reading(phase))
    is_drawn = any(figure.source == phase for figure in graph.plan.figures.values())
    return is_chosen_from or is_drawn or bool(graph.plan.leaves_on(phase))


def stays_local(workspace: Workspace, graph: Graph, name: str) -> bool:
    """Return whether the tables of the phase with this name must be kept out of git."""
    phase = graph.plan.phases[name]
    if phase.kind == "file":
        return file_table_stays_local(workspace.ledger.git, phase, _late_files(workspace))
    if phase.private is not None:
        return phase.private
    if phase.kind == "run":
        return False
    if phase.kind == "uses":
        pinned_tables = [path for path in phase.all_pins() if table_format(path)]
        if workspace.ledger.git.ignored(pinned_tables):
            return True
    # A query can copy any row that it reads, and a phase type usually does.
    return any(stays_local(workspace, graph, source) for source in phase.reads)


def _late_files(workspace: Workspace) -> Iterator[str]:
    """Yield each file that some lineage recorded after it was registered."""
    for lineage in workspace.replay().lineages.values():
        yield from lineage.late_files()
