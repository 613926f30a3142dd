"""Which look at a held-out set each verdict comes from."""

from msgspec import Struct

from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import PHASES, Node, names_of


class LookNumber(Struct):
    """One look at a set, counted over the whole study."""

    name: str
    look: int
    budget: int

    def describe(self) -> str:
        """Return `look 1 of 1 at test`. The second number is the budget."""
        return f"look {self.look} of {self.budget} at {self.name}"


def look_numbers(lineage_audit: LineageAudit, node: Node) -> list[LookNumber]:
    """Return the latest look behind a decision, for each set that it has read."""
    if not lineage_audit.held_sets:
        return []
    phases: set[str] = set()
    for claims in lineage_audit.plans:
        phases.update(names_of(PHASES, claims.graph.reads(node)))
    read: list[Attempt] = []
    for phase in phases:
        read += lineage_audit.history.lineage.attempts_of(phase)

    found = []
    for held in lineage_audit.held_sets:
        numbers = [number for number, look in enumerate(held.looks.looks, 1) if look.has_any(read)]
        if numbers:
            found.append(LookNumber(held.name, numbers[-1], held.looks.budget))
    return found
