"""Deriving again the counts of rows that two attempts at a cell share."""

from prereg.audit.lineage_audit import LineageAudit
from prereg.runner.comparisons import same_rows_of
from prereg.words import plural
from prereg.workspace.workspace import Workspace


def check_comparisons(workspace: Workspace, lineage_audit: LineageAudit) -> tuple[list[str], list[str]]:
    """Return the recorded counts that the tables contradict, and what could not be checked here."""
    replay = lineage_audit.replay
    entry = f"entry {lineage_audit.name}"
    problems = []
    unchecked = 0
    lineage = lineage_audit.lineage
    for later, digest, recorded in lineage.comparisons + (lineage.smoke.comparisons if lineage.smoke else []):
        earlier = replay.attempts[digest]
        derived = same_rows_of(workspace, earlier, later.table) if earlier.table and later.table else None
        if derived is None:
            unchecked += 1
        elif derived != recorded:
            problems.append(
                f"{entry}: two attempts at {later.cell_name} are on record as sharing "
                f"{plural(recorded, 'row')}, but their tables share {derived:,}."
            )

    skipped = []
    if unchecked:
        skipped.append(f"{entry}: {plural(unchecked, 'comparison')} with rows that are not on this machine")
    silent = sum(attempt.is_silent for attempt in lineage.all_attempts())
    if silent:
        skipped.append(
            f"{entry}: that {plural(silent, 'attempt')} printed and wrote nothing, which no table shows"
        )
    return problems, skipped
