"""Pre-launch checks on a plan whose names and shapes are sound: would running it answer anything?"""

from prereg.analyses.rule_syntax import OTHERWISE
from prereg.registry.document import Document
from prereg.registry.graph import GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph, Node
from prereg.registry.plan import Plan


def check_plan(plan: Plan, document: Document) -> list[str]:
    """Reports errors to `document`, and returns the warnings."""
    graph = Graph(plan)
    warnings = []
    for name, threshold in plan.thresholds.items():
        if not threshold.basis and not threshold.anchor:
            advice = "this has no basis. Say where the number comes from, or give it an anchor."
            warnings.append(document.describe((THRESHOLDS, name), advice))
    waiting = [Node(section, name) for section in (PHASES, HYPOTHESES) for name in getattr(plan, section)]
    guarding = {gate for node in waiting for gate in graph.gates_above(node)}
    for name in plan.gates:
        if name not in guarding:
            advice = "this gate guards nothing. Add it to the `requires` of a phase or hypothesis."
            warnings.append(document.describe((GATES, name), advice))
    for name, hypothesis in plan.hypotheses.items():
        if hypothesis.outcomes[-1][1] != OTHERWISE:
            advice = "if none of these holds, the outcome is undecidable. End with `NAME: otherwise`."
            warnings.append(document.describe((HYPOTHESES, name, "outcomes"), advice))
    return warnings
