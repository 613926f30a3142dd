"""Thresholds that are not in the units of what they are held against.

Units are followed up through a rule as in dimensional analysis. Nothing is converted, and an expression
whose unit cannot be told is not checked.
"""

import ast
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.statements import Facts, term_of
from prereg.analyses.rules.syntax import names_under, parse, sides_of
from prereg.analyses.statistics import statistic_of
from prereg.analyses.statistics.base import CORRELATION, COUNT, NumberKind
from prereg.registry.checks.findings import Finding, error, warning
from prereg.registry.checks.plan_rules import placed_rules
from prereg.registry.format.graph import THRESHOLDS
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Place

_P_VALUE = NumberKind("a p-value", ("p", "p value", "probability"))
_RATIO = NumberKind("a ratio", ("ratio", "time", "fold", "x", "share", "fraction", "proportion"))
_NO_UNIT = ("none", "unitless", "dimensionless")
_PERCENT = re.compile(r"%|\bper ?cent(ages?|s)?\b|^(pct|pp)$", re.IGNORECASE)
_PLURAL_ENDINGS = {"s": "", "es": "", "ies": "y"}


class Quantity(NamedTuple):
    """A number in a rule, with what is known of its unit."""

    text: str
    """How messages name it."""
    unit: str | None = None
    is_threshold: bool = False
    kind: NumberKind | None = None
    """What it is, such as a count, if it is known to have no unit."""
    counted: tuple[str, ...] = ()
    """The names of what a count may be said to count."""
    column: str | None = None
    """The column that gives it its unit, or would if it declared one."""


def check_units(plan: Plan, facts: Facts) -> Iterator[Finding]:
    """Check each threshold against its anchor, and all that a rule compares, adds or subtracts."""
    for name, threshold in plan.thresholds.items():
        if threshold.anchor:
            anchor = _of_estimate(f"its anchor {threshold.anchor}", plan.estimates[threshold.anchor])
            own = Quantity(name, threshold.unit, is_threshold=True)
            if finding := _mismatch(plan, (THRESHOLDS, name, "unit"), own, anchor):
                yield finding
    for place, rule in placed_rules(plan):
        tracker = _UnitTracker(plan, facts, place)
        tracker.quantities_of(parse(rule))
        yield from tracker.findings


def _same_unit(first: str, second: str) -> bool:
    """Letter case, spacing and plain plurals make no difference."""
    first_words = _words(first)
    second_words = _words(second)
    if len(first_words) != len(second_words):
        return False
    return all(
        _singulars(one) & _singulars(other) for one, other in zip(first_words, second_words, strict=True)
    )


def _words(unit: str) -> list[str]:
    return re.findall(r"[^\s_'-]+", unit.casefold())


def _singulars(word: str) -> set[str]:
    """Return the word, and each word that it could be the plural of."""
    singulars = {word}
    if len(word) > 2:  # `ms` is no plural of `m`
        for plural, singular in _PLURAL_ENDINGS.items():
            singulars.add(re.sub(rf"{plural}\b", singular, word))
    return singulars


def _mismatch(plan: Plan, place: Place, first: Quantity, other: Quantity) -> Finding | None:
    """Return what is wrong with holding `first` against `other`. A threshold is always blamed as `first`."""
    if not first.unit or (other.is_threshold and not first.is_threshold):
        return None
    opening = f"{first.text} is in {first.unit}, but {other.text}"
    if other.unit:
        if _same_unit(first.unit, other.unit):
            return None
        if first.is_threshold:
            return error(
                place, f"{opening} is in {other.unit}. Convert the threshold, and give it that unit."
            )
        return warning(place, f"{opening} is in {other.unit}. Put them on one scale.")
    if not first.is_threshold:
        return None
    if other.kind:
        fault = _why_unfit_for_pure_number(plan, first.unit, other.kind, other.counted)
        return error(place, f"{opening} is {other.kind.phrase}, {fault}") if fault else None
    if other.column:
        advice = f"Give the column {other.column} a `unit`, so that they can be checked."
        return warning(place, f"{opening} has no declared unit. {advice}")
    return None


def _why_unfit_for_pure_number(
    plan: Plan, unit: str, kind: NumberKind, counted: tuple[str, ...]
) -> str | None:
    """Return the rest of the message for a threshold in this unit, or None if the unit may be right."""
    if _PERCENT.search(unit):
        return "not a percentage. Divide it by 100, and remove its `unit`."
    # A word that no column is measured in may be the researcher's name for this number, such as `prompts`.
    if not _is_unit_of_a_column(plan, unit):
        return None
    # The unit may also say what kind of pure number this is, even if a column has that unit too.
    if any(_same_unit(unit, name) for name in (*kind.names, *counted, *_NO_UNIT)):
        return None
    return "which has no unit. Compare it with something in that unit, or remove its `unit`."


def _is_unit_of_a_column(plan: Plan, unit: str) -> bool:
    for phase in plan.phases.values():
        for column in phase.columns.values():
            if column.unit and _same_unit(unit, column.unit):
                return True
    return False


def _of_estimate(text: str, estimate: Estimate, attribute: str = "value") -> Quantity:
    if attribute in ("p", "p_adjusted"):
        return Quantity(text, kind=_P_VALUE)
    if attribute == "n":
        return Quantity(text, kind=COUNT, counted=tuple(estimate.cluster or ()))
    if estimate.contrast == "ratio":
        return Quantity(text, kind=_RATIO)
    statistic = statistic_of(estimate)
    if not statistic.keeps_unit:
        return Quantity(text, kind=statistic.kind, counted=(*estimate.columns, estimate.source))
    if statistic.kind and not estimate.unit:
        return Quantity(text, kind=statistic.kind)
    if estimate.parts:
        return _of_estimate(text, estimate.parts[0])
    return Quantity(text, estimate.unit, column=estimate.columns[0])


class _UnitTracker:
    """Follows units up through one rule, and adds a finding wherever two of them meet and differ."""

    def __init__(self, plan: Plan, facts: Facts, place: Place) -> None:
        self._plan = plan
        self._facts = facts
        self._place = place
        self.findings: list[Finding] = []

    def quantities_of(self, node: ast.expr, attribute: str = "value") -> list[Quantity]:
        """Return the quantities whose unit an expression has. A literal, a truth or a product has none."""
        match node:
            case ast.Name(id=name) if name in self._plan.thresholds:
                return [Quantity(name, self._plan.thresholds[name].unit, is_threshold=True)]
            case ast.Name(id=name):
                text = name if attribute == "value" else f"{name}.{attribute}"
                return [_of_estimate(text, self._plan.estimates[name], attribute)]
            case ast.Attribute(value=owner):
                return self.quantities_of(owner, node.attr)
            case ast.Subscript(value=owner) | ast.UnaryOp(operand=owner):
                return self.quantities_of(owner, attribute)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
                return self._require_one_unit([left, right])
            case ast.BinOp():
                return self._of_product(node)
            case ast.Call(func=ast.Name(id="count")):
                return self._of_pure_function(node, COUNT)
            case ast.Call(func=ast.Name(id="spearman")):
                return self._of_pure_function(node, CORRELATION)
            case ast.Call(args=arguments):
                return self._require_one_unit(arguments)
            case ast.Compare():
                self._require_one_unit(sides_of(node))
            case ast.BoolOp(values=conditions):
                for condition in conditions:
                    self.quantities_of(condition)
        return []

    def _require_one_unit(self, operands: list[ast.expr]) -> list[Quantity]:
        """Check each operand's quantities against those of the operands before it, and return them all."""
        quantities: list[Quantity] = []
        for operand in operands:
            new = [quantity for quantity in self.quantities_of(operand) if quantity not in quantities]
            for first, second in product(quantities, new):
                finding = _mismatch(self._plan, self._place, first, second)
                finding = finding or _mismatch(self._plan, self._place, second, first)
                if finding:
                    self.findings.append(finding)
            quantities += new
        return quantities

    def _of_product(self, node: ast.BinOp) -> list[Quantity]:
        """Return the quantities of a product, quotient or power."""
        left = self.quantities_of(node.left)
        right = self.quantities_of(node.right)
        if isinstance(node.op, ast.Pow):
            return []
        if self._keeps_unit(node.right):
            return left
        if isinstance(node.op, ast.Mult):
            return right if self._keeps_unit(node.left) else []
        if left and right and _share_a_unit(left + right):
            return [Quantity(ast.unparse(node), kind=_RATIO)]
        return []

    def _keeps_unit(self, factor: ast.expr) -> bool:
        """A literal factor does, except 100 and 0.01, which turn a share into a percentage and back."""
        return not names_under(factor) and term_of(factor, self._facts) not in (100.0, 0.01)

    def _of_pure_function(self, node: ast.Call, kind: NumberKind) -> list[Quantity]:
        """Its arguments may be in any units, but may hold comparisons of their own to check."""
        for argument in node.args:
            self.quantities_of(argument)
        grouping_columns = []
        for name in names_under(node):
            if name in self._plan.estimates:
                grouping_columns += self._plan.estimates[name].by
        return [Quantity(ast.unparse(node), kind=kind, counted=tuple(grouping_columns))]


def _share_a_unit(quantities: list[Quantity]) -> bool:
    first_unit = quantities[0].unit or ""
    return all(quantity.unit and _same_unit(quantity.unit, first_unit) for quantity in quantities)
