"""What an amendment would do to its lineage, and the cells that it keeps with `--keep` or `--proof`."""

from collections.abc import Sequence

from msgspec.structs import replace

from prereg.artifacts.store import EMPTY_FOLDER
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.proofs import swapped
from prereg.audit.replay import Replay
from prereg.errors import UsageError
from prereg.registry.format.records import KINDS, KeptAttempt, PlanEntry
from prereg.workspace.workspace import Workspace


def audit_if_added(workspace: Workspace, entry: PlanEntry) -> LineageAudit:
    """Return the audit that a lineage would have after a plan or an amendment, without recording it.

    It replays the ledger with one more record, so a preview cannot differ from the audit that follows.
    """
    ledger = workspace.ledger
    with ledger.lock():
        record, _ = ledger.draft(KINDS[PlanEntry], entry, ledger.next_number())
        if entry.amends:  # It changes its lineage, of which the workspace's replay must keep its own.
            replay = Replay([*ledger.records(), record])
        else:
            replay = workspace.replay().with_new_plan(record)
    lineage = replay.lineage_of(record.hash)
    assert lineage
    return LineageAudit(replay, lineage)


def with_kept_cells(
    workspace: Workspace, old: LineageAudit, amendment: PlanEntry, keep: Sequence[str], proof: str | None
) -> PlanEntry:
    """Return the amendment, with finished cells standing for the jobs that would replace them.

    Those are the cells of the phases in `keep`, and of the phases whose change the `proof` phase covers.
    """
    if proof:
        amendment = replace(amendment, proof=proof)
    new = audit_if_added(workspace, amendment)
    phases = set(keep)
    if proof:
        phases |= _phases_covered_by(proof, old, new)
    for name in new.graph.phase_order:
        if name not in phases:
            continue
        # A cell's job depends on what it reads, so the phases above it must have been kept already.
        kept = _cells_to_keep(old, audit_if_added(workspace, amendment), name)
        if not kept and name in keep:
            raise UsageError(f"No finished cell of {name} would run again, so there is nothing to keep.")
        amendment = replace(amendment, kept=[*amendment.kept, *kept])
    return amendment


def _cells_to_keep(old: LineageAudit, new: LineageAudit, phase: str) -> list[KeptAttempt]:
    """Return the finished cells of a phase that the amendment would otherwise run again."""
    finished = old.latest.finished(phase)
    kept = []
    for label in new.graph.cells(phase):
        attempt = old.latest.last_attempt(phase, label) if label in finished else None
        if attempt is None or new.latest.last_attempt(phase, label):
            continue
        job = new.latest.job(phase, label)
        if job is None or new.latest.sources(phase, label) != old.latest.sources(phase, label):
            raise UsageError(
                f"{phase} cannot be kept, because what it reads changes too. Keep that phase as well."
            )
        kept.append(KeptAttempt(attempt.record.hash, job))
    return kept


def _phases_covered_by(proof: str, old: LineageAudit, new: LineageAudit) -> set[str]:
    """Return the phases whose changed files the proof phase runs. Raises UsageError if it proves nothing."""
    results = old.latest.finished(proof).values()
    if not old.latest.is_done(proof) or any(result.output == EMPTY_FOLDER for result in results):
        raise UsageError(
            f"{proof} can be the proof only if it has finished under the old code, and wrote something."
        )
    before = old.plan.phases[proof]
    after = new.plan.phases[proof]
    repinned = replace(before, pins=after.pins, cell_pins=after.cell_pins, job_pins=after.job_pins)
    if replace(repinned, resources=after.resources) != after:
        raise UsageError(f"{proof} can be the proof only if nothing about it changes but the swapped files.")
    phases = swapped(new.lineage, new.lineage.current).keys() - {proof}
    if not phases:
        raise UsageError(f"{proof} proves nothing here: it must run every changed file of some other phase.")
    return phases
