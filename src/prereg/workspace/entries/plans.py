"""The body of the entry that would register a plan file."""

from pathlib import Path

from prereg.artifacts.tables.files.folders import table_files
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import HYPOTHESES, Node
from prereg.registry.format.plan import Plan
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.references import is_own
from prereg.registry.registration import prepare
from prereg.registry.resolver.amendment import AmendedLineage
from prereg.workspace.entries.donors import donors_for
from prereg.workspace.entries.snapshots import with_snapshot
from prereg.workspace.location import has_file
from prereg.workspace.workspace import Workspace


def prepare_entry(
    workspace: Workspace, file: Path, amended: LineageAudit | None, *, online: bool
) -> PlanEntry:
    """Check and pin a plan file, as a new plan or as the next version of `amended`.

    It writes nothing, and contacts a hub only if `online`. Raises PlanError or TableError.
    """
    donors = donors_for(workspace, amended.lineage if amended else None)
    past = _past_of(workspace, amended) if amended else None
    checked = prepare(workspace.store, file, donors, past, online=online)
    entry = PlanEntry(
        plan=checked.plan,
        path=checked.path,
        text=workspace.store.hash_file(file),
        reused=_reused_lineages(workspace, checked.plan),
        followed=workspace.replay().lineage(checked.plan.follows.entry).id if checked.plan.follows else None,
        warnings=checked.warnings,
        smoke=checked.smoke,
        existing=_existing_outputs(workspace, checked.plan, is_amendment=amended is not None),
    )
    return with_snapshot(workspace, entry, amended)


def _past_of(workspace: Workspace, amended: LineageAudit) -> AmendedLineage:
    """Return what checking an amendment needs to know about the versions before it."""
    decided = {name for name in amended.plan.hypotheses if amended.current.evidence(Node(HYPOTHESES, name))}
    plans = [version.plan for version in amended.lineage.versions]
    return AmendedLineage(plans, amended.lineage.late_files(), decided, workspace.is_side_effect)


def _reused_lineages(workspace: Workspace, plan: Plan) -> list[str]:
    """Return the ids of the lineages whose data a plan says that it reuses, or from which it adopts."""
    ids = {workspace.replay().lineage(name).id for name in plan.reuses}
    for adoption in plan.adoptions:
        lineage = workspace.replay().lineage_of(adoption.version)
        if lineage:
            ids.add(lineage.id)
    return sorted(ids)


def _existing_outputs(workspace: Workspace, plan: Plan, *, is_amendment: bool) -> list[str]:
    """Return the hashes of the files that already lie where the plan's phases will write.

    Someone who ran a script by hand has seen what it will write again. A run's own files do not count.
    """
    hashes = set()
    for phase in plan.phases.values():
        for table in phase.written_tables():
            for path in table_files(workspace.root, table):
                file = workspace.root / path
                if is_own(path) or not has_file(workspace, path):
                    continue
                if not (is_amendment and workspace.is_side_effect(file)):
                    hashes.add(workspace.store.hash_file(file))
    return sorted(hashes)
