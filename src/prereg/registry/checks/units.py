"""Thresholds that are not in the units of what they are held against."""

import ast
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.claims import Facts, term_of
from prereg.analyses.rules.syntax import names_under, parse
from prereg.analyses.statistics import statistic_of
from prereg.analyses.statistics.base import CORRELATION, COUNT, NumberKind
from prereg.registry.checks.findings import Finding, placed_rules
from prereg.registry.document import Place
from prereg.registry.graph import THRESHOLDS
from prereg.registry.plan import Plan

_P_VALUE = NumberKind("a p-value", ("p", "p value", "probability"))
_RATIO = NumberKind("a ratio", ("ratio", "time", "fold", "x", "share", "fraction", "proportion"))
_NO_UNIT = ("none", "unitless", "dimensionless")
_PERCENT = re.compile(r"%|\bper ?cent(ages?|s)?\b|^(pct|pp)$", re.IGNORECASE)


class Quantity(NamedTuple):
    shown: str
    unit: str | None = None
    is_threshold: bool = False
    kind: NumberKind | None = None
    """What it is, if it is known to have no unit."""
    counted: tuple[str, ...] = ()
    """The columns whose labels a count may be said to count."""
    column: str = ""
    """The column that would give it a unit."""


def check_units(plan: Plan, facts: Facts) -> Iterator[Finding]:
    for name, threshold in plan.thresholds.items():
        if threshold.anchor:
            anchor = _of_estimate(f"its anchor {threshold.anchor}", plan.estimates[threshold.anchor])
            yield from _clash(plan, (THRESHOLDS, name, "unit"), Quantity(name, threshold.unit, True), anchor)
    for place, rule in placed_rules(plan):
        follower = _Follower(plan, facts, place)
        follower.quantities(parse(rule))
        yield from follower.findings


def same_unit(first: str, second: str) -> bool:
    """Letter case, spacing and plain plurals make no difference."""
    words = [re.findall(r"[^\s_'-]+", unit.casefold()) for unit in (first, second)]
    if len(words[0]) != len(words[1]):
        return False
    return all(_singulars(a) & _singulars(b) for a, b in zip(*words, strict=True))


def _singulars(word: str) -> set[str]:
    # `ms` is no plural of `m`.
    endings = (("s", ""), ("es", ""), ("ies", "y")) if len(word) > 2 else ()
    return {word, *(re.sub(rf"{plural}\b", singular, word) for plural, singular in endings)}


def _clash(plan: Plan, place: Place, first: Quantity, other: Quantity) -> Iterator[Finding]:
    if not first.unit or (other.is_threshold and not first.is_threshold):
        return
    start = f"{first.shown} is in {first.unit}, but {other.shown}"
    if other.unit and not same_unit(first.unit, other.unit):
        advice = "Convert the threshold, and give it that unit."
        advice = advice if first.is_threshold else "Put them on one scale."
        yield Finding(place, f"{start} is in {other.unit}. {advice}", is_error=first.is_threshold)
    elif not first.is_threshold:
        return
    elif other.kind and _PERCENT.search(first.unit):
        advice = "Divide it by 100, and remove its `unit`."
        yield Finding(place, f"{start} is {other.kind.phrase}, not a percentage. {advice}")
    elif other.kind:
        # Any other word may be the researcher's name for this number, such as `prompts` or `alpha`.
        declared = {column.unit for phase in plan.phases.values() for column in phase.columns.values()}
        is_measure = any(unit and same_unit(first.unit, unit) for unit in declared)
        own_names = (*other.kind.names, *other.counted, *_NO_UNIT)
        if is_measure and not any(same_unit(first.unit, name) for name in own_names):
            advice = "Compare it with something in that unit, or remove its `unit`."
            yield Finding(place, f"{start} is {other.kind.phrase}, which has no unit. {advice}")
    elif other.column and not other.unit:
        advice = f"Give the column {other.column} a `unit`, so that they can be checked."
        yield Finding(place, f"{start} has no declared unit. {advice}", is_error=False)


def _of_estimate(shown: str, estimate: Estimate, attribute: str = "value") -> Quantity:
    if attribute in ("p", "p_adjusted"):
        return Quantity(shown, kind=_P_VALUE)
    if attribute == "n":
        return Quantity(shown, kind=COUNT, counted=tuple(estimate.cluster or ()))
    if estimate.contrast == "ratio":
        return Quantity(shown, kind=_RATIO)
    statistic = statistic_of(estimate)
    if not statistic.keeps_unit:
        return Quantity(shown, kind=statistic.kind, counted=(*estimate.columns, estimate.source))
    if statistic.kind and not estimate.unit:
        return Quantity(shown, kind=statistic.kind)
    if estimate.parts:
        return _of_estimate(shown, estimate.parts[0])
    return Quantity(shown, estimate.unit, column=estimate.columns[0])


class _Follower:
    """Follows units up through one rule, and notes each place where two of them meet and differ."""

    def __init__(self, plan: Plan, facts: Facts, place: Place) -> None:
        self.plan, self.facts, self.place = plan, facts, place
        self.findings: list[Finding] = []

    def quantities(self, node: ast.expr, attribute: str = "value") -> list[Quantity]:
        """Those whose unit the expression has: none for a literal, or when the unit cannot be told."""
        match node:
            case ast.Name(id=name) if name in self.plan.thresholds:
                return [Quantity(name, self.plan.thresholds[name].unit, True)]
            case ast.Name(id=name):
                shown = name if attribute == "value" else f"{name}.{attribute}"
                return [_of_estimate(shown, self.plan.estimates[name], attribute)]
            case ast.Attribute(value=owner, attr=attr):
                return self.quantities(owner, attr)
            case ast.Subscript(value=owner) | ast.UnaryOp(operand=owner):
                return self.quantities(owner, attribute)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
                return self.alike([left, right])
            case ast.BinOp():
                return self.scaled(node)
            case ast.Call(func=ast.Name(id=function), args=arguments):
                return self.called(node, function, arguments)
            case ast.Compare(left=left, comparators=rest):
                self.alike([left, *rest])
            case ast.BoolOp(values=parts):
                for part in parts:
                    self.quantities(part)
        return []

    def alike(self, operands: list[ast.expr]) -> list[Quantity]:
        found: list[Quantity] = []
        for operand in operands:
            fresh = [quantity for quantity in self.quantities(operand) if quantity not in found]
            for first, second in product(found, fresh):
                clashes = [
                    *_clash(self.plan, self.place, first, second),
                    *_clash(self.plan, self.place, second, first),
                ]
                self.findings += clashes[:1]
            found += fresh
        return found

    def scaled(self, node: ast.BinOp) -> list[Quantity]:
        left, right = self.quantities(node.left), self.quantities(node.right)
        if isinstance(node.op, ast.Pow):
            return []
        if self.only_scales(node.right):
            return left
        if isinstance(node.op, ast.Mult):
            return right if self.only_scales(node.left) else []
        units = [quantity.unit or "" for quantity in left + right]
        if left and right and all(unit and same_unit(unit, units[0]) for unit in units):
            return [Quantity(ast.unparse(node), kind=_RATIO)]
        return []

    def only_scales(self, node: ast.expr) -> bool:
        """A hundred is how a share becomes a percentage, so it may change the unit."""
        return not names_under(node) and term_of(node, self.facts) not in (100.0, 0.01)

    def called(self, node: ast.expr, function: str, arguments: list[ast.expr]) -> list[Quantity]:
        if function not in ("count", "spearman"):
            return self.alike(arguments)
        for argument in arguments:
            self.quantities(argument)
        estimates = [self.plan.estimates[name] for name in names_under(node) if name in self.plan.estimates]
        groups = tuple(column for estimate in estimates for column in estimate.by)
        kind = COUNT if function == "count" else CORRELATION
        return [Quantity(ast.unparse(node), kind=kind, counted=groups)]
