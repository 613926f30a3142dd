"""Which tables go into git. Its history is for ever, so the answer is no unless a reader needs them."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from prereg.artifacts.folders import table_files
from prereg.artifacts.formats import table_format
from prereg.artifacts.tables import Table
from prereg.registry.graph import Graph
from prereg.registry.templates import fill
from prereg.runner.books import Books


def share_tables(books: Books, graphs: Sequence[Graph], phase: str, tables: Iterable[Table]) -> list[str]:
    """Return those of a phase's tables that an estimate reads, that may be published, and that git lacks."""
    graphs = [graph for graph in graphs if phase in graph.plan.phases]
    estimates = (estimate for graph in graphs for estimate in graph.plan.estimates.values())
    is_read = any(leaf.source == phase for estimate in estimates for leaf in estimate.leaves())
    names = dict.fromkeys(table.file for table in tables if table.file not in books.replay().shared)
    if not (is_read and names) or any(stays_local(books, graph, phase) for graph in graphs):
        return []
    return list(names)


def _source_files(books: Books, graph: Graph, name: str) -> set[str]:
    """Return the tables of a `file` phase and, of those that are folders, every part that is known."""
    phase = graph.plan.phases[name]
    tables = {fill(phase.source, cell) for cell in graph.cells(name).values()}
    files = {file for table in tables for file in table_files(books.root, table)}
    recorded = set(phase.all_pins())
    for lineage in books.replay().lineages.values():
        recorded.update(lineage.arrived())
    parts = {file for file in recorded if tables.intersection(map(str, PurePath(file).parents))}
    return tables | files | parts


def stays_local(books: Books, graph: Graph, name: str) -> bool:
    phase = graph.plan.phases[name]
    if phase.private is not None:
        return phase.private
    if phase.kind == "file":
        return bool(books.ledger.git.ignored(_source_files(books, graph, name)))
    if phase.kind == "uses" and books.ledger.git.ignored(filter(table_format, phase.all_pins())):
        return True
    # A query can copy any row that it reads, and a phase type usually does.
    return phase.kind != "run" and any(stays_local(books, graph, other) for other in phase.reads)
