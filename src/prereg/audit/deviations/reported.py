"""What the researcher reported: a departure in their own words, or results that they voided."""

from collections.abc import Iterator

from prereg.audit.claims import Claim, Claims, claims_reading_cells
from prereg.audit.deviation import Deviation
from prereg.audit.history import History
from prereg.audit.table.reruns import name_cells
from prereg.registry.format.graph import Node


def reports(history: History, decisions: list[Node]) -> Iterator[Deviation]:
    """Yield each reported departure. prereg cannot tell what it bears on, so it flags every verdict."""
    for record, report in history.lineage.reports:
        if report.shortfall is None:
            yield Deviation(
                kind="reported",
                flagged=not report.minor,
                record=record,
                reason=report.reason,
                marks=set() if report.minor else set(map(Claim, decisions)),
                done="a departure that the researcher reported" + (" as minor" if report.minor else ""),
            )


def voids(history: History, plans: list[Claims]) -> Iterator[Deviation]:
    """Yield each withdrawal of results, as a flag on the claims that read them."""
    for record, void in history.lineage.voids:
        attempts = [history.replay.attempts[digest] for digest in void.attempts]
        yield Deviation(
            kind="reported",
            flagged=True,
            record=record,
            reason=void.reason,
            marks=claims_reading_cells(plans, map(history.cell_of, attempts)),
            origins=[(history.cell_of(attempt).phase, attempt.labels) for attempt in attempts],
            planned="every result stands",
            done=f"voided {name_cells(attempts)}",
        )
