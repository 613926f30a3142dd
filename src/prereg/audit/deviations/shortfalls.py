"""Phases that delivered other than their `expect` says. That flags the claims which read those rows."""

from collections.abc import Iterator

from prereg.audit.deviation import Cost, Deviation
from prereg.audit.history import History
from prereg.registry.format.cells import Labels, labels_as_text
from prereg.registry.format.graph import PHASES
from prereg.registry.format.records import Gap


def shortfalls(history: History) -> Iterator[Deviation]:
    """Yield a deviation for each gap, once, however often it is found again. Making it good erases none."""
    lineage = history.lineage
    reported: list[tuple[str, Gap]] = []
    for record, tally in lineage.tallies.values():
        phase = history.renames.name(PHASES, tally.phase)
        gaps = [gap for gap in tally.gaps if (phase, gap) not in reported]
        if not gaps:
            continue
        reported += [(phase, gap) for gap in gaps]
        rows: list[Labels] = []
        for gap in gaps:
            rows += map(labels_as_text, gap.cells)
        reasons = [report.reason for _, report in lineage.reports if report.shortfall == tally.phase]
        deviation = Deviation(
            kind="shortfall",
            record=record,
            reason=" ".join(reasons),
            origins=[(phase, labels) for labels in rows],
            planned=f"{tally.phase}: {'; '.join(gap.planned for gap in gaps)}",
            done="; ".join(gap.delivered for gap in gaps),
        )
        for claims in (history.claims_of(history.graph_of(tally.version)), history.current):
            for claim in claims.entered_by(phase, rows):
                deviation.charge(claim, Cost.FLAGGED)
        yield deviation
