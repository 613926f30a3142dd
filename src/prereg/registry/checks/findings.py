"""What the pre-launch checks share: their findings, and a plan's rules with their places."""

from collections.abc import Iterator
from typing import NamedTuple

from prereg.analyses.rules.claims import Facts
from prereg.analyses.rules.syntax import OTHERWISE
from prereg.registry.document import Place
from prereg.registry.graph import GATES, HYPOTHESES
from prereg.registry.plan import Plan


class Finding(NamedTuple):
    place: Place
    message: str
    is_error: bool = True


def placed_rules(plan: Plan) -> Iterator[tuple[Place, str]]:
    for name, gate in plan.gates.items():
        yield (GATES, name, "pass"), gate.rule
    for name, hypothesis in plan.hypotheses.items():
        for outcome, rule in hypothesis.outcomes:
            if rule != OTHERWISE:
                yield (HYPOTHESES, name, "outcomes", outcome), rule


def facts_of(plan: Plan) -> Facts:
    listed = {name: plan.groups(estimate) for name, estimate in plan.estimates.items() if estimate.by}
    return Facts(
        {name: threshold.value for name, threshold in plan.thresholds.items()},
        plan.estimates,
        {name: len(groups) for name, groups in listed.items() if groups is not None},
    )
