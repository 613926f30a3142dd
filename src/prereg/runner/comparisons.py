"""Counting the rows that a cell gives again. What those counts mean is for the audit to say."""

from collections.abc import Iterator

from prereg.artifacts.columns import ColumnType
from prereg.artifacts.tables.table import Table
from prereg.audit.agreement import count_same_rows, rows_on_show
from prereg.audit.claims import Claims
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import PHASES
from prereg.registry.format.records import Comparison
from prereg.workspace.workspace import Workspace

_NUMERIC = {"number", "integer"}


def compare_with_earlier(
    workspace: Workspace, lineage_audit: LineageAudit, later: Attempt, table: Table | None
) -> Iterator[Comparison]:
    """Yield the comparisons that the ledger lacks between a finished table and the rows that it replaces."""
    if table is None or lineage_audit.lineage.reproduces:
        return
    for earlier in _replaced_by(lineage_audit, later):
        is_identical = earlier.table is not None and earlier.table.digest == table.digest
        if is_identical or count_same_rows(earlier, later) is not None:
            continue
        same_rows = same_rows_of(workspace, earlier, table)
        if same_rows is not None:
            yield Comparison(earlier=earlier.record.hash, later=later.record.hash, same_rows=same_rows)


def missing_comparisons(workspace: Workspace, lineage_audit: LineageAudit) -> list[Comparison]:
    """Return the comparisons that no run could make before, as when two branches ran the same cell."""
    missing: list[Comparison] = []
    for cells in lineage_audit.history.lineage.attempts.values():
        for attempts in cells.values():
            for later in attempts[1:]:
                if later.status == "done" and not later.is_kept:
                    missing += compare_with_earlier(workspace, lineage_audit, later, later.table)
    return missing


def _replaced_by(lineage_audit: LineageAudit, later: Attempt) -> list[Attempt]:
    """Return the attempts whose rows a cell had on show before this one, a smoke run's among them."""
    lineage = lineage_audit.lineage
    renames = lineage_audit.history.renames
    position = lineage_audit.replay.order.position

    def earlier_in(attempts: dict[str, dict[str, list[Attempt]]]) -> list[Attempt]:
        found = []
        for name in renames.all_names(PHASES, later.body.phase):
            found += attempts.get(name, {}).get(later.label, [])
        found = [item for item in found if not item.is_kept and position(item.since) < position(later.since)]
        return sorted(found, key=lambda attempt: position(attempt.since))

    replaced = rows_on_show(earlier_in(lineage.attempts))
    if lineage.smoke and not any(attempt.status == "done" for attempt in replaced):
        # Each amendment is held against the smoke run that came before it, which need not be the last.
        replaced += [
            item for item in earlier_in(lineage.smoke.attempts) if item.status == "done" and item.rows
        ]
    return replaced


def same_rows_of(workspace: Workspace, earlier: Attempt, table: Table) -> int | None:
    """Return how many of an attempt's rows a table has, or None unless both are on this machine."""
    from prereg.analyses.agreement import count_same_rows as count_in_files

    assert earlier.table
    old_file = workspace.store.find(earlier.table.file)
    new_file = workspace.store.find(table.file)
    if old_file is None or new_file is None:
        return None
    columns: dict[str, ColumnType] = {}
    for name in _columns_that_matter(earlier):
        kinds = {earlier.table.columns[name], table.columns.get(name)}
        if len(kinds) > 1 and not kinds <= _NUMERIC:
            return 0
        columns[name] = "number" if "number" in kinds else earlier.table.columns[name]
    return count_in_files(workspace.engine, old_file, new_file, columns)


def _columns_that_matter(attempt: Attempt) -> list[str]:
    """Return the columns that verdicts read, or all of them if none does or a query reads the table too.

    So a column of timings, which never comes out the same, does not make two runs differ.
    """
    assert attempt.table
    graph, phase = attempt.version.graph, attempt.body.phase
    plan = graph.plan
    read: set[str] = set()
    for node in dict.fromkeys(claim.node for claim in Claims(graph).all):
        for leaf in graph.leaves(node):
            if leaf.source == phase:
                read |= leaf.columns_read()
    has_query = any(plan.phases[name].kind == "sql" for name in attempt.version.graph.phases_reading(phase))
    return [name for name in attempt.table.columns if has_query or not read or name in read]
