"""Looking for an estimate's scores in the tables that the ledger held before its plan was settled."""

from __future__ import annotations

from collections.abc import Iterator

from prereg.analyses.estimate import Estimate
from prereg.artifacts.engine import parquet
from prereg.artifacts.tables.table import Table
from prereg.audit.evidence import Computation
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.prior import holds_the_same
from prereg.registry.format.graph import PHASES, Node
from prereg.registry.format.records import Overlap
from prereg.workspace.workspace import Workspace


class Earlier:
    """The tables of one phase's cells, taken together."""

    def __init__(self, workspace: Workspace, tries: list[Attempt]) -> None:
        self.tries, first = tries, tries[0]
        self.tables = [item.table for item in tries if item.table]
        self.files = [path for table in self.tables if (path := workspace.store.find(table.file))]
        self.types = self.tables[0].columns
        leaves = (leaf for estimate in first.version.plan.estimates.values() for leaf in estimate.leaves())
        self.estimates = [leaf for leaf in leaves if leaf.source == first.body.phase]
        # Whole numbers that no estimate reads are more often ids than scores.
        scored = {column for estimate in self.estimates for column in estimate.columns}
        self.columns = [
            name
            for name, kind in self.types.items()
            if kind == "number" or (name in scored and kind != "text")
        ]


def find_overlaps(workspace: Workspace, lineage_audit: LineageAudit, task: Computation) -> list[Overlap]:
    """Empty unless the scores of every table that the estimate reads were held."""
    found: list[Overlap] = []
    for leaf in task.estimate.leaves():
        tables = task.tables[leaf.source]
        matches = _matches(workspace, lineage_audit, leaf, tables) or _upstream(lineage_audit, leaf.source)
        if not matches and not task.estimate.versus:  # of several contrasts, one that is known is enough
            return []
        found += matches
    return list(dict.fromkeys(found))


def _matches(
    workspace: Workspace, lineage_audit: LineageAudit, leaf: Estimate, tables: list[Table]
) -> list[Overlap]:
    candidates = [Earlier(workspace, tries) for tries in _earlier_tries(lineage_audit, leaf.source)]
    own = list(lineage_audit.lineage.attempts_of(leaf.source))
    same = [earlier for earlier in candidates if holds_the_same(earlier.tries, own, tables)]
    found = [Overlap(earlier.tries[0].record.hash, ", ".join(leaf.columns), 1.0) for earlier in same]
    held: dict[Earlier, Overlap] | None = None
    for column in (name for name in leaf.columns if tables[0].columns[name] != "text"):
        others = [earlier for earlier in (candidates if held is None else held) if earlier not in same]
        held = _holding(workspace, leaf, tables, column, others) if others else {}
    return found + list((held or {}).values())


def _upstream(lineage_audit: LineageAudit, name: str) -> list[Overlap]:
    """A query can recast scores beyond recognition, but adds nothing if all those that it reads were held."""
    phases, found = lineage_audit.plan.phases, []
    for source in phases[name].reads if name in phases and phases[name].kind == "sql" else ():
        if set(phases[source].types().values()) - {"text"}:
            own, tables = list(lineage_audit.lineage.attempts_of(source)), lineage_audit.latest.tables(source)
            same = [
                Overlap(tries[0].record.hash, source, 1.0)
                for tries in _earlier_tries(lineage_audit, source)
                if holds_the_same(tries, own, tables)
            ]
            if not (same := same or _upstream(lineage_audit, source)):
                return []
            found += same
    return found


def _holding(
    workspace: Workspace, leaf: Estimate, tables: list[Table], column: str, candidates: list[Earlier]
) -> dict[Earlier, Overlap]:
    from prereg.analyses.overlap import Scores, files_with_any, held_share

    new = Scores(workspace.table_expression(leaf.source, tables), tables[0].columns, column, [leaf])
    files: dict[tuple[str, str], set[str]] = {}
    for earlier in candidates:
        for name in earlier.columns if earlier.files else ():
            files.setdefault((name, earlier.types[name]), set()).update(earlier.files)
    touching = {
        key: files_with_any(workspace.engine, new, sorted(paths), key[0]) for key, paths in files.items()
    }
    found, shares = {}, {}
    for earlier in candidates:
        for name in earlier.columns if earlier.files else ():
            if earlier in found or touching[name, earlier.types[name]].isdisjoint(earlier.files):
                continue
            old = Scores(parquet(earlier.files), earlier.types, name, earlier.estimates)
            if (key := repr(old)) not in shares:
                shares[key] = held_share(workspace.engine, new, old)
            if share := shares[key]:
                found[earlier] = Overlap(earlier.tries[0].record.hash, name, round(share, 3))
    return found


def _earlier_tries(lineage_audit: LineageAudit, source: str) -> Iterator[list[Attempt]]:
    """For each phase: its cells' first tables, their second ones, and so on."""
    order, settled = lineage_audit.replay.order, lineage_audit.lineage.current.record.hash
    reads = lineage_audit.graph.reads(Node(PHASES, source))
    for lineage in [*lineage_audit.replay.lineages.values(), *filter(None, [lineage_audit.lineage.smoke])]:
        for phase, cells in lineage.attempts.items():
            sets: dict[tuple[int, str], list[Attempt]] = {}
            for tries in cells.values():
                earlier = (item for item in tries if not order.precedes(settled, item.record.hash))
                tabled = ((item, item.table) for item in earlier if item.table)
                for turn, (item, table) in enumerate(tabled):
                    # Within a lineage, the results that an estimate reads are already accounted for.
                    sources = item.version.graph.reads(Node(PHASES, phase))
                    if lineage is not lineage_audit.lineage or reads.isdisjoint(sources):
                        sets.setdefault((turn, repr(table.columns)), []).append(item)
            yield from sets.values()
