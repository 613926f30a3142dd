"""The definition of a claim: each decision in the plan that its verdict depends on.

A change to a decision alters a claim just if the claim's definition differs at that place.
"""

from fractions import Fraction

from msgspec import Struct
from msgspec.structs import asdict

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import comparisons, in_standard_order, names_under, with_names
from prereg.artifacts.columns import Label
from prereg.audit.claims import Claim, Claims
from prereg.audit.plans.changes import Change
from prereg.audit.plans.roles import Role, role_of
from prereg.registry.format.cells import combinations
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, THRESHOLDS, Graph, Node
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Phase


def alters(change: Change, claim: Claim, old: Claims, new: Claims) -> bool:
    """Return whether a change to a decision alters what a claim of the plan `old` means."""
    if change.node not in old.graph.reads(claim.node):
        return False
    if claim.node not in new.graph:
        return True
    if concerns_a_rules_text(change):
        return _moves_an_outcome(change) or _meaning(old.graph, claim.node) != _meaning(new.graph, claim.node)
    if change.node not in new.graph.reads(claim.node):
        # Whatever read a removed phase has changed too, and is judged for that.
        return change.node.section != PHASES
    return _definition_at(change, claim, old) != _definition_at(change, claim, new)


def concerns_a_rules_text(change: Change) -> bool:
    """Return whether a change is to a rule, or removes a threshold that a rule may now spell out."""
    return change.field in ("rule", "outcomes") or (change.node.section == THRESHOLDS and not change.field)


def _meaning(graph: Graph, decision: Node) -> list[str]:
    """Return a decision's rules with each threshold spelled out, so that naming a number changes nothing."""

    def spelled_out(name: str) -> str:
        threshold = graph.plan.thresholds.get(name)
        if threshold is None:
            return name
        if threshold.anchor:
            return f"({threshold.value}, {threshold.fraction}, {threshold.anchor})"
        number = repr(threshold.value).removesuffix(".0")
        return f"({number})"

    return [in_standard_order(with_names(rule, spelled_out)) for rule in graph.rules(decision)]


def _moves_an_outcome(change: Change) -> bool:
    """Return whether a change gives an old outcome's name to another outcome's rule."""
    if change.field != "outcomes" or change.detail:
        return False
    old_names = list(dict(change.before))
    for place, name in enumerate(dict(change.after)):
        if name in old_names and old_names.index(name) != place:
            return True
    return False


def _definition_at(change: Change, claim: Claim, claims: Claims) -> object:
    """Return the part of a claim's definition that lies where this change does."""
    section, name = change.node
    item = getattr(claims.plan, section)[name]
    if section == ESTIMATES:
        leaves = claims.leaves(claim)[name]
        whole = _decisions_in(item) if item.parts else None
        return [_decisions_in(leaf) for leaf in leaves], whole, claims.plan.function_pins.get(name)
    if section == PHASES and change.field == "expect":
        return _expectation(item, change.detail, claims.leaves(claim))
    return getattr(item, change.field) if change.field else _decisions_in(item)


def _decisions_in(item: Struct) -> dict[str, object]:
    fields = asdict(item)
    return {name: fields[name] for name in fields if role_of(item, name) is Role.DECISION}


def _expectation(phase: Phase, key: str, leaves: dict[str, list[Estimate]]) -> object:
    """Return what one key of a phase's `expect` asks of the rows that these estimates read."""
    if key == "files":
        return None
    if key == "rows" and phase.expect.rows is not None:
        cells = phase.cells() if phase.matrix else combinations(phase.expect.cells)
        return Fraction(phase.expect.rows, len(cells))
    if key != "cells":
        return getattr(phase.expect, key)

    def is_read(column: str, label: Label) -> bool:
        return any(leaf.admits({column: label}) for parts in leaves.values() for leaf in parts)

    read = {}
    for column, labels in phase.expect.cells.items():
        read[column] = {label for label in labels if is_read(column, label)}
    return read


def contrasts_that_open(claim: Claim, claims: Claims, gate: Node) -> list[Claim]:
    """Return a gate's contrasts, if the claim reads only the arm that they share. Any one can open it."""
    shared_arms = claims.graph.reference_arms(gate)
    if not shared_arms:
        return []
    arms_read: set[tuple[str, str]] = set()
    for labels in claims.graph.labels_read(claim.node, claim.labels):
        arms_read.update((key, labels[key]) for key in shared_arms if key in labels)
    return claims.of(gate) if arms_read == shared_arms.items() else []


def rule_key(graph: Graph, decision: Node) -> str:
    """Return a key that two decisions share if they would decide the same scores in the same way."""
    plan = graph.plan
    names = list(dict.fromkeys(graph.names_in_rules(decision)))
    rules = [with_names(rule, lambda name: f"_{names.index(name)}") for rule in graph.rules(decision)]
    meanings: list[object] = []
    for name in names:
        if graph.node_named(name).section == THRESHOLDS:
            meanings.append((plan.thresholds[name].value, plan.thresholds[name].fraction))
            continue
        estimate = plan.estimates[name]
        for part in [estimate, *estimate.parts]:
            fields = _decisions_in(part)
            meanings.append([fields[key] for key in fields if key not in _NAMING_FIELDS])
        meanings.append(sorted(plan.function_pins.get(name, {}).values()))
    return key_of(decision.section == GATES, rules, meanings)


_NAMING_FIELDS = ("source", "parts", "function", "auto_version")
"""These say where an estimate's rows and code are to be found, and when it was registered."""


def turns_on(graph: Graph, decision: Node, known: set[str]) -> bool:
    """Return whether some comparison in a decision's rules reads no estimates but those in `known`.

    A known baseline against a new arm is no such comparison.
    """
    for rule in graph.rules(decision):
        for comparison in comparisons(rule):
            estimates = graph.plan.estimates.keys() & names_under(comparison)
            if estimates and estimates <= known:
                return True
    return False
