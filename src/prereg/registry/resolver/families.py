"""How many values each family of estimates has. Its intervals need that before the rest of it is computed."""

from collections.abc import Iterable

from msgspec.structs import replace

from prereg.analyses.corrections import adjusts_intervals
from prereg.registry.format.graph import ESTIMATES
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document


def add_family_sizes(plan: Plan, names: Iterable[str], document: Document) -> None:
    """Tell each of these estimates how many values the rest of its family has."""
    for name in names:
        estimate = plan.estimates[name]
        if not adjusts_intervals(estimate):
            continue
        others = 0
        for member in estimate.family:
            if member != name:
                others += _number_of_values(plan, member, document, asked_by=name)
        plan.estimates[name] = replace(estimate, others_in_family=others)


def _number_of_values(plan: Plan, name: str, document: Document, asked_by: str) -> int:
    estimate = plan.estimates[name]
    groups = plan.groups(estimate) if estimate.by else [{}]
    if groups is None:
        document.problem(
            (ESTIMATES, asked_by, "family"),
            f"its interval allows for every group of {name}, which the plan does not list. "
            f"Give the phase `expect: {{cells: {{{estimate.by[0]}: [...]}}}}`.",
        )
    return len(groups or ())
