"""The summary of a staged design."""

from prereg.audit.lineage_audit import LineageAudit
from prereg.report.summary.structs import StagesSummary


def summarise_stages(lineage_audit: LineageAudit) -> StagesSummary | None:
    """Return how far the current plan's stages have got, or None if it has none."""
    stages = lineage_audit.plan.stages()
    if stages is None:
        return None
    staged = [name for name, phase in lineage_audit.plan.phases.items() if phase.stages]
    return StagesSummary(
        design=stages,
        reached=lineage_audit.current.stage,
        cells=sum(len(lineage_audit.graph.cells(name)) for name in staged),
        cells_done=sum(len(lineage_audit.latest.finished(name)) for name in staged),
    )
