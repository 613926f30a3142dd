"""How far a staged design has got, in words."""

from prereg.report.summary.structs import StagesSummary
from prereg.words import figure


def stage_lines(summary: StagesSummary | None) -> list[str]:
    """Return a sentence on the design, and one on where it stands."""
    if summary is None:
        return []
    design, reached = summary.design, summary.reached
    place = f"stage {reached.number} of {design.count}"
    cells = f"{summary.cells_done:,} of {summary.cells:,} cells"
    if reached.reason:
        state = f"Stopped after {place}, with {cells}, for {reached.reason}: {reached.working}"
    else:
        state = f"Reached {place}, with {cells} done"
    shares = ", ".join(map(figure, design.shares))
    return [f"Runs in {design.describe()}. The error rate is split {shares}.", state]
