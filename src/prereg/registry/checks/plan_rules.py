"""A plan's rules, and what the plan says of the names in them, in the form that `analyses.rules` takes."""

from collections.abc import Iterator

from prereg.analyses.corrections import at_family_level
from prereg.analyses.rules.statements import Facts
from prereg.analyses.rules.syntax import OTHERWISE
from prereg.registry.format.graph import GATES, HYPOTHESES
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Place


def placed_rules(plan: Plan) -> Iterator[tuple[Place, str]]:
    """Yield the rule of each gate, outcome and reason to stop, after its place. `otherwise` is left out."""
    for name, gate in plan.gates.items():
        yield (GATES, name, "pass"), gate.rule
    for name, hypothesis in plan.hypotheses.items():
        for outcome, rule in hypothesis.outcomes:
            if rule != OTHERWISE:
                yield (HYPOTHESES, name, "outcomes", outcome), rule
    stages = plan.stages()
    for reason, rule in stages.stop if stages else ():
        yield ("stages", "stop", reason), rule


def facts_of(plan: Plan) -> Facts:
    """Return what is known of the plan's thresholds and estimates before there is any data."""
    listed_groups = {}
    as_computed = {}
    for name, estimate in plan.estimates.items():
        groups = plan.groups(estimate) if estimate.by else None
        if groups is not None:
            listed_groups[name] = groups
        as_computed[name] = at_family_level(estimate, len(groups or [{}]))
    thresholds = {name: threshold.value for name, threshold in plan.thresholds.items()}
    return Facts(thresholds, as_computed, listed_groups)
