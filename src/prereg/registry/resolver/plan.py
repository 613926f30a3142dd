"""From the plan that a researcher wrote to the plan that the ledger stores, less its pins."""

import keyword
import re
from graphlib import CycleError
from itertools import product

from msgspec.structs import replace

from prereg.analyses.rules.shapes import Shape, Symbol, check_rule
from prereg.analyses.rules.syntax import FUNCTIONS, OTHERWISE, RuleError, normalise
from prereg.registry.format.cells import labels_as_text
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS, Graph
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import input_variable
from prereg.registry.format.plan import NOT_OUTCOMES, Gate, Hypothesis, Plan, Replication, Threshold
from prereg.registry.planfile.document import Document, Place
from prereg.registry.planfile.schema import PlanModel
from prereg.registry.resolver.adoption import Adopter, Donors
from prereg.registry.resolver.estimates import resolve_estimates
from prereg.registry.resolver.phase import split_requires
from prereg.registry.resolver.phases import Phases, report_cycle
from prereg.registry.resolver.surroundings import Surroundings
from prereg.words import listing, suggestion

_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def resolve(
    model: PlanModel, document: Document, around: Surroundings, donors: Donors | None = None
) -> tuple[Plan, dict[str, Phase]]:
    """The plan, and the phases that differ in a smoke run. Raises PlanError.

    Each step needs the ones before it to be sound.
    """
    adopter = Adopter(model, document, donors)
    adopted = adopter.plan
    _check_names(model, adopted, document)
    document.raise_problems()
    drafts = Phases(model, adopted, document, around)
    phases = drafts.real()
    document.raise_problems()
    tables = {name: phase.columns for name, phase in phases.items() if phase.table}
    estimates = resolve_estimates(model.estimates, tables, model.seed, document.problem)
    document.raise_problems()
    plan = replace(
        adopted,
        title=model.title.strip(),
        reuses=model.reuses,
        replicates=model.replicates and Replication(model.replicates.paper, model.replicates.departures),
        cross_checks=sorted(model.cross_checks),
        phases=phases,
        estimates={**adopted.estimates, **estimates},
    )
    adopter.fill(plan)
    plan.thresholds.update(_thresholds(model, plan, document))
    names = rule_symbols(plan)
    for name, gate in model.gates.items():
        rule, shape = _rule(gate.rule, names, document, (GATES, name, "pass"))
        plan.gates[name] = Gate(rule, gate.if_failed, list(shape.by), (gate.conclusion or "").strip())
    for name in model.hypotheses:
        plan.hypotheses[name] = _hypothesis(name, model, plan, names, document)
    document.raise_problems()
    try:
        Graph(plan).phase_order  # noqa: B018
    except CycleError as error:
        report_cycle(document, [node.name for node in error.args[1]])
    return plan, drafts.smoke()


def _check_names(model: PlanModel, adopted: Plan, document: Document) -> None:
    for section in (THRESHOLDS, ESTIMATES):
        for name in getattr(model, section):
            if not (name.isidentifier() and name.isascii()):
                document.problem((section, name), "rules use this name, so it needs only a-z, 0-9 and _.")
            elif keyword.iskeyword(name) or name in (OTHERWISE, *FUNCTIONS):
                document.problem((section, name), "this is a word of the rule language. Choose another name.")
    for section in (PHASES, GATES, HYPOTHESES):
        for name in getattr(model, section):
            if not _PLAIN_NAME.fullmatch(name):
                document.problem((section, name), "a name may hold only letters, digits, _, - and a dot.")
    for first, second in ((THRESHOLDS, ESTIMATES), (PHASES, GATES)):
        firsts, seconds = ({*getattr(model, part), *getattr(adopted, part)} for part in (first, second))
        for name in firsts & seconds:
            document.problem((second, name), f"this name is also under {first}. Rename one.")
    seen: dict[str, str] = {}
    for name in model.phases:
        if (other := seen.setdefault(input_variable(name), name)) != name:
            message = f"this and {other} would share a PREREG_IN_ variable. Rename one."
            document.problem((PHASES, name), message)


def _thresholds(model: PlanModel, plan: Plan, document: Document) -> dict[str, Threshold]:
    thresholds = {}
    for name, given in model.thresholds.items():
        anchor = plan.estimates.get(given.anchor or "")
        if given.anchor and anchor is None:
            hint = suggestion(given.anchor, plan.estimates)
            document.problem((THRESHOLDS, name, "anchor"), f"{given.anchor} is not an estimate. {hint}")
        elif anchor and anchor.by:
            document.problem((THRESHOLDS, name, "anchor"), "an anchor is one number. Remove its `by`.")
        unit = given.unit or (anchor.unit if anchor else None)
        thresholds[name] = Threshold(given.value, given.fraction, given.anchor, unit, given.basis)
    return thresholds


def rule_symbols(plan: Plan) -> dict[str, Symbol]:
    names = {name: Symbol() for name in plan.thresholds}
    for name, estimate in plan.estimates.items():
        listed = plan.groups(estimate) if estimate.by else None
        groups = (
            None if listed is None else frozenset(tuple(labels_as_text(group).values()) for group in listed)
        )
        names[name] = Symbol(Shape(False, tuple(estimate.by), groups), frozenset(estimate.attributes()))
    return names


def _rule(rule: str, names: dict[str, Symbol], document: Document, place: Place) -> tuple[str, Shape]:
    try:
        shape = check_rule(rule, names)
    except RuleError as error:
        document.problem(place, str(error))
        return rule, Shape()
    return normalise(rule), shape


def _hypothesis(
    name: str, model: PlanModel, plan: Plan, names: dict[str, Symbol], document: Document
) -> Hypothesis:
    given, place = model.hypotheses[name], (HYPOTHESES, name)
    outcomes, shapes = [], []
    for position, (outcome, rule) in enumerate(given.outcomes.items(), 1):
        here = (*place, "outcomes", outcome)
        if outcome.lower() in NOT_OUTCOMES:
            document.problem(here, f"prereg itself gives {listing(NOT_OUTCOMES)}. Choose another name.")
        if rule.strip() != OTHERWISE:
            rule, shape = _rule(rule, names, document, here)
            shapes.append(shape)
        elif position < len(given.outcomes):
            document.problem(here, "the outcomes after `otherwise` can never be reached. Put it last.")
        outcomes.append((outcome, rule.strip()))
    if not shapes:
        advice = "Add outcomes, such as `supported: lift.low > 0`."
        document.problem(place, f"this hypothesis has no rule. {advice}")
    if any(a.by and b.by and a != b for a, b in product(shapes, shapes)):
        message = "these rules are decided over different groups. Split the hypothesis."
        document.problem((*place, "outcomes"), message)
    for outcome in given.conclusions.keys() - {*given.outcomes, *NOT_OUTCOMES}:
        advice = suggestion(outcome, [*given.outcomes, "untested"])
        document.problem((*place, "conclusions", outcome), f"this is not one of its outcomes. {advice}")
    requires = list(plan.gates) if given.requires is None else given.requires
    phases, gates = split_requires(requires, model, plan, document, (*place, "requires"))
    by = next((list(shape.by) for shape in shapes if shape.by), [])
    conclusions = {outcome: text.strip() for outcome, text in given.conclusions.items()}
    return Hypothesis((given.claim or "").strip(), outcomes, gates, phases, by, conclusions)
