"""Resolving a plan's `stages`: which phases run in stages, and which of their cells each stage has."""

import math
from itertools import pairwise

from msgspec.structs import replace

from prereg.analyses.rules.shapes import check_rule
from prereg.analyses.rules.syntax import RuleError, normalise
from prereg.artifacts.columns import Label
from prereg.registry.format.graph import GATES, PHASES, Graph, Node
from prereg.registry.format.plan import Plan
from prereg.registry.format.stages import Stages
from prereg.registry.planfile.document import Document, DocumentPart
from prereg.registry.planfile.schema import StagesModel
from prereg.registry.resolver.decisions import rule_symbols
from prereg.words import plural, suggestion


def add_stages(model: StagesModel | None, plan: Plan, document: Document) -> None:
    """Give the stages to each phase that runs in them. The plan must have all its other parts."""
    for name, phase in plan.phases.items():
        if phase.stages:  # An adopted phase brings its cells, and not the rules that decided how many ran.
            plan.phases[name] = replace(phase, stages=None)
    if model is None:
        return
    part = DocumentPart(document, ("stages",))
    draft = Stages(model.over, [], [], _stop_rules(model, plan, part))
    measured = _phases_measured(draft, plan, part)
    labels = _deal_labels(model, plan.phases[measured[0]].listed_labels()[model.over], part)
    stages = replace(draft, labels=labels, shares=_shares(model, len(labels), part))
    for name in _staged_phases(plan, measured, model.over):
        _check_phase(plan, name, stages, measured[0], part)
        plan.phases[name] = replace(plan.phases[name], stages=stages)
    _check_readers(plan, stages.key, part)


def _stop_rules(model: StagesModel, plan: Plan, part: DocumentPart) -> list[tuple[str, str]]:
    symbols = rule_symbols(plan)
    for reason, rule in model.stop.items():
        try:
            shape = check_rule(rule, symbols)
        except RuleError as error:
            part.refuse(f"stop.{reason}", str(error))
        if shape.by:
            part.refuse(f"stop.{reason}", "all groups stop together. Put the rule in all(...) or any(...).")
    return [(reason, normalise(rule)) for reason, rule in model.stop.items()]


def _phases_measured(stages: Stages, plan: Plan, part: DocumentPart) -> list[str]:
    """Return the phases whose tables the rules for stopping read."""
    sources: set[str] = set()
    for name in plan.estimates.keys() & stages.names():
        sources.update(leaf.source for leaf in plan.estimates[name].leaves())
    if not sources:
        part.refuse("stop", "these rules read no estimate, so the data could never stop the study.")
    for source in sorted(sources):
        if stages.key not in plan.phases[source].matrix:
            hint = suggestion(stages.key, plan.phases[source].matrix)
            part.refuse("over", f"the rules read {source}, whose matrix has no key {stages.key}. {hint}")
    return sorted(sources)


def _deal_labels(model: StagesModel, labels: list[Label], part: DocumentPart) -> list[list[Label]]:
    ends = model.after or list(range(1, len(labels) + 1))
    if any(start >= end for start, end in pairwise(ends)) or ends[-1] != len(labels):
        size = plural(len(labels), "value")
        part.refuse("after", f"list rising counts that end at {len(labels)}, since {model.over} has {size}.")
    if len(ends) < 2:
        part.refuse("after", "one stage is no staged design. Give at least two.")
    return [labels[start:end] for start, end in pairwise([0, *ends])]


def _shares(model: StagesModel, count: int, part: DocumentPart) -> list[float]:
    shares = model.split or [1 / count] * count
    if len(shares) != count or not math.isclose(math.fsum(shares), 1):
        part.refuse("split", f"give each of the {count} stages its share of the error rate, adding up to 1.")
    return shares


def _staged_phases(plan: Plan, measured: list[str], key: str) -> list[str]:
    """Return the measured phases, those that only feed them, and those that follow them, label by label."""
    graph = Graph(plan)
    needed_whole: set[Node] = set()
    for name in measured:
        for gate in graph.gates_above(Node(PHASES, name)):
            needed_whole |= graph.reads(Node(GATES, gate))

    staged = list(measured)
    while True:
        joining = []
        for name, phase in plan.phases.items():
            if name in staged or key not in phase.matrix:
                continue
            readers = graph.phases_reading(name)
            only_feeds = readers and set(readers) <= set(staged) and Node(PHASES, name) not in needed_whole
            if only_feeds or not set(phase.reads).isdisjoint(staged):
                joining.append(name)
        if not joining:
            return staged
        staged += joining


def _check_phase(plan: Plan, name: str, stages: Stages, first: str, part: DocumentPart) -> None:
    phase, key = plan.phases[name], stages.key
    labels = {phase.labels(cell)[key] for cell in phase.cells().values()}
    if labels != set(stages.labels_through(stages.count)):
        part.refuse(
            "over", f"{name} runs in stages, so it needs the same values and type of {key} as {first}."
        )
    if phase.expect.rows or (phase.expect.cells and key not in phase.expect.cells):
        part.document.problem(
            (PHASES, name, "expect"),
            f"this phase may stop early. Count its rows with `rows_per_cell`, and list {key} in any `cells`.",
        )
    for estimate_name, estimate in plan.estimates.items():
        if any(leaf.source == name and key in leaf.compare for leaf in estimate.leaves()):
            part.refuse("over", f"{estimate_name} compares values of {key}, and a stage needs both arms.")


def _check_readers(plan: Plan, key: str, part: DocumentPart) -> None:
    """Refuse a phase that reads all the cells of a staged one, since it would wait for them for ever."""
    for name, phase in plan.phases.items():
        for source in phase.reads:
            if plan.phases[source].stages and not phase.stages:
                message = (
                    f"{source} may stop early, so it is read one {key} at a time. Add {key} to this matrix."
                )
                part.document.problem((PHASES, name, "requires"), message)
