"""Looking for an estimate's scores in the tables that the ledger held before its plan was settled."""

from collections.abc import Iterator, Set

from prereg.analyses.estimate import Estimate
from prereg.artifacts.engine import parquet
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.prior import holds_the_same
from prereg.audit.verdicts.evidence import Computation
from prereg.registry.format.graph import PHASES, Node
from prereg.registry.format.records import Overlap
from prereg.workspace.workspace import Workspace


class _EarlierTables:
    """The tables that one earlier attempt at each cell of a phase gave, taken together."""

    def __init__(self, workspace: Workspace, attempts: list[Attempt]) -> None:
        self.attempts = attempts
        tables = [attempt.table for attempt in attempts if attempt.table]
        self.types = tables[0].columns
        self.files = [path for table in tables if (path := workspace.store.find(table.file))]
        """The stored files of those tables that this machine has."""

        self.estimates: list[Estimate] = []
        """The estimates of the earlier plan that read these tables."""
        for estimate in attempts[0].version.plan.estimates.values():
            self.estimates += [leaf for leaf in estimate.leaves() if leaf.source == attempts[0].body.phase]
        self.score_columns = self._find_score_columns() if self.files else []

    def _find_score_columns(self) -> list[str]:
        estimated: set[str] = set()
        for estimate in self.estimates:
            estimated.update(estimate.columns)
        columns = []
        for name, kind in self.types.items():
            # Whole numbers that no estimate reads are more often ids than scores.
            if kind == "number" or (name in estimated and kind != "text"):
                columns.append(name)
        return columns

    def overlap(self, column: str, share: float) -> Overlap:
        return Overlap(self.attempts[0].record.hash, column, share)


def find_overlaps(
    workspace: Workspace, lineage_audit: LineageAudit, computation: Computation
) -> list[Overlap]:
    """Return where the ledger held an estimate's scores before, provided that it held every part's."""
    overlaps: list[Overlap] = []
    for leaf in computation.estimate.leaves():
        of_leaf = _find_in_tables(workspace, lineage_audit, leaf, computation.tables[leaf.source])
        if not of_leaf:
            of_leaf = _find_in_query_inputs(lineage_audit, leaf.source)
        # Of several contrasts with one reference, one that is known is enough.
        if not of_leaf and not computation.estimate.versus:
            return []
        overlaps += of_leaf
    return list(dict.fromkeys(overlaps))


def _find_in_tables(
    workspace: Workspace, lineage_audit: LineageAudit, leaf: Estimate, tables: list[Table]
) -> list[Overlap]:
    """Return the earlier tables that are the same as `tables`, or that hold every score that `leaf` reads."""
    own_attempts = list(lineage_audit.lineage.attempts_of(leaf.source))
    identical = []
    candidates = []
    for attempts in _earlier_attempts(lineage_audit, leaf.source):
        earlier = _EarlierTables(workspace, attempts)
        if holds_the_same(attempts, own_attempts, tables):
            identical.append(earlier.overlap(", ".join(leaf.columns), 1.0))
        else:
            candidates.append(earlier)

    # Each column narrows the candidates, so those that are left hold them all.
    holders: dict[_EarlierTables, Overlap] = {}
    for column in leaf.columns:
        if candidates and tables[0].columns[column] != "text":
            holders = _find_holders(workspace, leaf, tables, column, candidates)
            candidates = list(holders)
    return identical + list(holders.values())


def _find_holders(
    workspace: Workspace, leaf: Estimate, tables: list[Table], column: str, candidates: list[_EarlierTables]
) -> dict[_EarlierTables, Overlap]:
    """Return the candidates that hold the scores in one column of `tables`, under whatever name."""
    from prereg.analyses.overlap import Scores, files_with_any, held_share

    engine = workspace.engine
    new = Scores(workspace.table_expression(leaf.source, tables), tables[0].columns, column, [leaf])
    # One cheap query for each name and type rules out the files that have none of the scores.
    suspect_files = {}
    for (name, kind), files in _files_by_column(candidates).items():
        suspect_files[name, kind] = files_with_any(engine, new, sorted(files), name)

    holders = {}
    shares: dict[str, float | None] = {}  # Many candidates are the very same files.
    for earlier in candidates:
        for name in earlier.score_columns:
            if suspect_files[name, earlier.types[name]].isdisjoint(earlier.files):
                continue
            old = Scores(parquet(earlier.files), earlier.types, name, earlier.estimates)
            if repr(old) not in shares:
                shares[repr(old)] = held_share(engine, new, old)
            if share := shares[repr(old)]:
                holders[earlier] = earlier.overlap(name, round(share, 3))
                break
    return holders


def _files_by_column(candidates: list[_EarlierTables]) -> dict[tuple[str, str], set[str]]:
    """Return the files that have each column of scores, by its name and type."""
    files: dict[tuple[str, str], set[str]] = {}
    for earlier in candidates:
        for name in earlier.score_columns:
            files.setdefault((name, earlier.types[name]), set()).update(earlier.files)
    return files


def _find_in_query_inputs(lineage_audit: LineageAudit, name: str) -> list[Overlap]:
    """Return where the ledger held all the scores that the phase reads, if it is a query.

    A query can recast scores beyond recognition, but it adds nothing to those that it reads.
    """
    phases = lineage_audit.plan.phases
    if name not in phases or phases[name].kind != "sql":
        return []
    overlaps = []
    for source in phases[name].reads:
        if all(kind == "text" for kind in phases[source].types().values()):
            continue
        of_source = _find_identical(lineage_audit, source) or _find_in_query_inputs(lineage_audit, source)
        if not of_source:
            return []
        overlaps += of_source
    return overlaps


def _find_identical(lineage_audit: LineageAudit, name: str) -> list[Overlap]:
    own_attempts = list(lineage_audit.lineage.attempts_of(name))
    tables = lineage_audit.latest.tables(name)
    overlaps = []
    for attempts in _earlier_attempts(lineage_audit, name):
        if holds_the_same(attempts, own_attempts, tables):
            overlaps.append(Overlap(attempts[0].record.hash, name, 1.0))
    return overlaps


def _earlier_attempts(lineage_audit: LineageAudit, source: str) -> Iterator[list[Attempt]]:
    """Yield the sets of attempts, of any lineage, that might hold the scores of the phase `source`."""
    lineages = list(lineage_audit.replay.lineages.values())
    if lineage_audit.lineage.smoke:
        lineages.append(lineage_audit.lineage.smoke)
    own_sources = lineage_audit.graph.reads(Node(PHASES, source))
    for lineage in lineages:
        # Within a lineage, the results that an estimate reads are already accounted for.
        accounted_for = own_sources if lineage is lineage_audit.lineage else frozenset()
        for phase in lineage.attempts:
            yield from _sets_of_attempts(lineage_audit, lineage, phase, accounted_for)


def _sets_of_attempts(
    lineage_audit: LineageAudit, lineage: Lineage, phase: str, accounted_for: Set[Node]
) -> list[list[Attempt]]:
    """Return a phase's cells' first tables as one set, their second tables as another, and so on.

    Only attempts that did not come after the current plan count, and tables in one set have the same columns.
    """
    order = lineage_audit.replay.order
    current_plan = lineage_audit.lineage.current.record.hash
    sets: dict[tuple[int, str], list[Attempt]] = {}
    for attempts in lineage.attempts[phase].values():
        turn = 0
        for attempt in attempts:
            if not attempt.table or order.precedes(current_plan, attempt.record.hash):
                continue
            if accounted_for.isdisjoint(attempt.version.graph.reads(Node(PHASES, phase))):
                sets.setdefault((turn, repr(attempt.table.columns)), []).append(attempt)
            turn += 1
    return list(sets.values())
