"""Which numbers a plan's figures show. That is what the plan promises, however they are named or drawn."""

from msgspec.structs import asdict

from prereg.audit.plans.roles import Role, role_of
from prereg.registry.format.figure import Figure
from prereg.registry.format.plan import Plan


def subject_of(figure: Figure) -> dict[str, object]:
    """Return what is equal for two figures that show the same numbers, in whatever order."""
    subject = {}
    for field, value in asdict(figure).items():
        if role_of(figure, field) is Role.PROMISE:
            subject[field] = sorted(value) if isinstance(value, list) else value
    return subject


def is_missing_from(plan: Plan, figure: Figure | None) -> bool:
    """Return whether there is a figure, and none of the plan's shows the same numbers."""
    if figure is None:
        return False
    return all(subject_of(other) != subject_of(figure) for other in plan.figures.values())
