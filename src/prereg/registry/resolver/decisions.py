"""Resolving a plan's thresholds, and the gates and hypotheses whose rules read them."""

from prereg.analyses.rules.shapes import Shape, Symbol, check_rule
from prereg.analyses.rules.syntax import OTHERWISE, RuleError, normalise
from prereg.registry.format.cells import labels_as_text
from prereg.registry.format.graph import GATES, HYPOTHESES, THRESHOLDS
from prereg.registry.format.plan import NOT_OUTCOMES, Gate, Hypothesis, Plan, Threshold
from prereg.registry.planfile.document import Document, Place
from prereg.registry.planfile.schema import HypothesisModel, PlanModel, ThresholdModel
from prereg.registry.resolver.names import split_requires
from prereg.words import listing, suggestion


def add_decisions(model: PlanModel, plan: Plan, document: Document) -> None:
    """Add the thresholds, gates and hypotheses to a plan that already has its phases and estimates."""
    for name, threshold in model.thresholds.items():
        plan.thresholds[name] = _threshold(threshold, plan, document, (THRESHOLDS, name, "anchor"))
    symbols = rule_symbols(plan)
    for name, gate in model.gates.items():
        rule, shape = _rule(gate.rule, symbols, document, (GATES, name, "pass"))
        if gate.if_failed == "drop" and len(shape.by) != 1:
            message = (
                "`drop` leaves out a group that fails, so the gate must be decided by one column's groups."
            )
            document.problem((GATES, name, "if_failed"), message)
        plan.gates[name] = Gate(rule, gate.if_failed, list(shape.by), (gate.conclusion or "").strip())
    for name in model.hypotheses:
        plan.hypotheses[name] = _hypothesis(name, model, plan, symbols, document)


def rule_symbols(plan: Plan) -> dict[str, Symbol]:
    """Return the groups and the attributes of each name that a rule may read."""
    symbols = {name: Symbol() for name in plan.thresholds}
    for name, estimate in plan.estimates.items():
        listed_groups = plan.groups(estimate) if estimate.by else None
        groups = None
        if listed_groups is not None:
            groups = frozenset(tuple(labels_as_text(group).values()) for group in listed_groups)
        symbols[name] = Symbol(Shape(False, tuple(estimate.by), groups), frozenset(estimate.attributes()))
    return symbols


def _threshold(model: ThresholdModel, plan: Plan, document: Document, anchor_place: Place) -> Threshold:
    unit = model.unit
    if model.anchor in plan.estimates:
        anchor = plan.estimates[model.anchor]
        unit = unit or anchor.unit
        if anchor.by:
            document.problem(anchor_place, "an anchor is one number. Remove its `by`.")
    elif model.anchor:
        hint = suggestion(model.anchor, plan.estimates)
        document.problem(anchor_place, f"{model.anchor} is not an estimate. {hint}")
    return Threshold(model.value, model.fraction, model.anchor, unit, model.basis)


def _rule(rule: str, symbols: dict[str, Symbol], document: Document, place: Place) -> tuple[str, Shape]:
    """Return a rule as it is stored, and the groups that it is decided for. A faulty rule is reported."""
    try:
        shape = check_rule(rule, symbols)
    except RuleError as error:
        document.problem(place, str(error))
        return rule, Shape()
    return normalise(rule), shape


def _hypothesis(
    name: str, plan_model: PlanModel, plan: Plan, symbols: dict[str, Symbol], document: Document
) -> Hypothesis:
    model = plan_model.hypotheses[name]
    place = (HYPOTHESES, name)
    outcomes, shapes = _outcomes(model, symbols, document, (*place, "outcomes"))
    if not shapes:
        advice = "Add outcomes, such as `supported: lift.low > 0`."
        document.problem(place, f"this hypothesis has no rule. {advice}")
    grouped = [shape for shape in shapes if shape.by]
    if any(shape != grouped[0] for shape in grouped):
        message = "these rules are decided over different groups. Split the hypothesis."
        document.problem((*place, "outcomes"), message)
    requires = list(plan.gates) if model.requires is None else model.requires
    requirements = split_requires(requires, plan_model, plan, document, (*place, "requires"))
    return Hypothesis(
        claim=(model.claim or "").strip(),
        outcomes=outcomes,
        gates=requirements.gates,
        phases=requirements.phases,
        by=list(grouped[0].by) if grouped else [],
        conclusions=_conclusions(model, document, (*place, "conclusions")),
    )


def _outcomes(
    model: HypothesisModel, symbols: dict[str, Symbol], document: Document, place: Place
) -> tuple[list[tuple[str, str]], list[Shape]]:
    """Return each outcome's name and rule, and the shape of each rule other than `otherwise`."""
    outcomes = []
    shapes = []
    for position, (outcome, rule) in enumerate(model.outcomes.items(), 1):
        here = (*place, outcome)
        if outcome.lower() in NOT_OUTCOMES:
            document.problem(here, f"prereg itself gives {listing(NOT_OUTCOMES)}. Choose another name.")
        if rule.strip() != OTHERWISE:
            rule, shape = _rule(rule, symbols, document, here)
            shapes.append(shape)
        elif position < len(model.outcomes):
            document.problem(here, "the outcomes after `otherwise` can never be reached. Put it last.")
        outcomes.append((outcome, rule.strip()))
    return outcomes, shapes


def _conclusions(model: HypothesisModel, document: Document, place: Place) -> dict[str, str]:
    for outcome in model.conclusions.keys() - {*model.outcomes, *NOT_OUTCOMES}:
        hint = suggestion(outcome, [*model.outcomes, "untested"])
        document.problem((*place, outcome), f"this is not one of its outcomes. {hint}")
    return {outcome: text.strip() for outcome, text in model.conclusions.items()}
