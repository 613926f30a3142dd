"""Whether the table that a command left in the study holds scores that were there before the plan."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.artifacts.engine import parquet
from prereg.artifacts.tables.files.folders import is_tracked, table_files
from prereg.artifacts.tables.reading import read_table
from prereg.artifacts.tables.table import Table, fingerprint
from prereg.errors import TableError
from prereg.runner.attempts.attempt import CellAttempt
from prereg.workspace.existing_tables import existing_tables


def existed_at_registration(attempt: CellAttempt, folder: Path, table: Table) -> bool:
    """Return whether the table of the output in `folder` is one that lay at its path at registration."""
    phase, store = attempt.phase, attempt.store
    digests: set[str] = set()
    for version in attempt.lineage_audit.lineage.versions:
        digests.update(version.body.existing)
    if not (phase.writes and digests):
        return False
    files = table_files(folder, phase.table_of(attempt.cell))
    if digests.issuperset(store.hash_file(folder / file) for file in files):
        return True

    engine = attempt.workspace.engine
    path = phase.written_table(attempt.cell)
    # Whoever ran the script by hand may have stopped it halfway. A tracker's files say so themselves.
    partial = not is_tracked(folder, phase.table_of(attempt.cell))
    for copy in existing_tables(store, path, digests):
        with TemporaryDirectory(dir=store.local) as scratch:
            old = Path(scratch) / "old.parquet"
            try:
                read_table(
                    engine, copy, path, phase.columns, phase.labels(attempt.cell), old, partial=partial
                )
            except TableError:
                continue  # It does not have the declared columns.
            rows, digest = fingerprint(engine, old, table.columns)
            if rows and (digest == table.digest or _has_scores_of(attempt, table, old, rows)):
                return True
    return False


def _has_scores_of(attempt: CellAttempt, table: Table, old: Path, rows: int) -> bool:
    """Return whether all that some estimate reads of a table is in the Parquet file `old`."""
    from prereg.analyses.overlap.matching import Matcher, find_columns
    from prereg.analyses.overlap.scores import layout_of, read_new, read_old

    engine = attempt.workspace.engine
    leaves = attempt.lineage_audit.plan.leaves_on(attempt.phase_name)
    layout = layout_of(table.columns, leaves)
    if not layout.scores:
        return False
    [(_, old_columns)] = read_old(engine, layout, {(str(old),): rows})
    new = parquet([attempt.store.find(table.file)])
    labels = attempt.phase.labels(attempt.cell)

    # A table that no estimate reads directly is taken as one arm, with all its scores.
    whole = Estimate(source=attempt.phase_name, statistic="mean", columns=list(layout.scores))
    for leaf in leaves or [whole]:
        if not (leaf.admits(labels) and leaf.columns_read() <= table.columns.keys()):
            continue
        within_cell = {column: sides for column, sides in leaf.compare.items() if column not in labels}
        columns = read_new(engine, new, table.columns, replace(leaf, compare=within_cell))
        # One arm alone cannot show that all were rescaled alike, and a shift in just one is a new treatment.
        may_rescale = within_cell == leaf.compare
        if find_columns([Matcher(column, may_rescale=may_rescale) for column in columns], old_columns):
            return True
    return False
