"""Gates that were bypassed. An override is always flagged, whatever the gate does later."""

from collections.abc import Iterator

from prereg.audit.claims import Claim
from prereg.audit.deviation import Deviation
from prereg.audit.history import History
from prereg.registry.format.cells import cell_label
from prereg.registry.format.graph import GATES

_BYPASSED = {
    "failed": "bypassed after it failed",
    "undecidable": "bypassed as a broken check: its evidence could not decide it",
    "pending": "bypassed before its check had run",
}


def overrides(history: History) -> Iterator[Deviation]:
    """Yield a flag for each override of a gate."""
    for record, override in history.lineage.overrides:
        gate = history.renames.node(GATES, override.gate)
        scope = f" for {cell_label(override.cell)}" if override.cell else ""
        yield Deviation(
            kind="override",
            flagged=True,
            record=record,
            reason=override.reason,
            marks={Claim.of(gate, override.cell)},
            planned=f"stop unless {override.gate} passes",
            done=f"{override.gate} {_BYPASSED.get(override.verdict, 'bypassed')}{scope}",
        )
