"""The numbers in a decision's rules that someone could move, and where moving one changes a comparison.

A cutoff is a threshold, or a literal number that is a whole side of a comparison. A report uses them to
show how a verdict would change if one were set elsewhere.
"""

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.rules.evaluation import RuleInputs, evaluate, is_estimate
from prereg.analyses.rules.syntax import names_in, names_under, parse, sides_of
from prereg.analyses.rules.values import ends

_VARIABLE = "moved number"
"""The name that stands in for a cutoff while it is varied. It has a space, so no rule can hold it."""


class LiteralKey(NamedTuple):
    """What makes two literals one cutoff: the same number, held against the same quantity."""

    value: float
    compared_with: str


class Cutoff(Struct, frozen=True):
    """A number in a decision's rules that could have been set elsewhere."""

    key: str | LiteralKey
    """A threshold's name, or what identifies a literal."""
    value: float
    comparisons: tuple[str, ...] = ()
    """The comparisons that it is a side of, as text."""
    estimates: frozenset[str] = frozenset()
    """The estimates that it is compared with directly, and so shares a scale with."""

    @property
    def is_threshold(self) -> bool:
        return isinstance(self.key, str)

    @property
    def name(self) -> str:
        return self.key if isinstance(self.key, str) else f"{self.value:g}"


class Side(NamedTuple):
    """One side of a comparison, with the side that it is held against."""

    expression: ast.expr
    opposite: ast.expr
    comparison: ast.Compare


def all_sides(tree: ast.expr) -> Iterator[Side]:
    """Yield both sides of every comparison in a rule."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            yield from _own_sides(node)


def _own_sides(comparison: ast.Compare) -> Iterator[Side]:
    for left, right in pairwise(sides_of(comparison)):
        yield Side(left, right, comparison)
        yield Side(right, left, comparison)


def estimate_on_scale_of(node: ast.expr, inputs: RuleInputs) -> str | None:
    """Return the estimate on whose scale an expression is, as `x`, `x["a"].low` and `abs(x)` are on x's.

    Return None for anything else, such as `x.p` or `x - y`.
    """
    match node:
        case ast.Name(id=name) if is_estimate(name, inputs):
            return name
        case (
            ast.Attribute(value=inner, attr="low" | "high")
            | ast.Subscript(value=inner)
            | ast.Call(func=ast.Name(id="abs"), args=[inner])
        ):
            return estimate_on_scale_of(inner, inputs)
    return None


def find_cutoffs(rules: Sequence[str], inputs: RuleInputs) -> list[Cutoff]:
    """Return the cutoffs of some rules, thresholds first. A literal that recurs is one cutoff.

    The 0 of `x.low > 0` is rarely a choice, so a literal 0 is returned only if there is nothing else.
    """
    cutoffs = _thresholds_in(rules, inputs)
    for rule in rules:
        for side in all_sides(parse(rule)):
            key = _key_of(side)
            if isinstance(key, LiteralKey):
                cutoffs.setdefault(key, Cutoff(key, key.value))
            if key is not None and key in cutoffs:
                cutoffs[key] = _with_side(cutoffs[key], side, inputs)
    chosen = [cutoff for cutoff in cutoffs.values() if cutoff.is_threshold or cutoff.value != 0]
    return chosen or list(cutoffs.values())


def _thresholds_in(rules: Sequence[str], inputs: RuleInputs) -> dict[str | LiteralKey, Cutoff]:
    cutoffs: dict[str | LiteralKey, Cutoff] = {}
    for rule in rules:
        for name in names_in(rule):
            value = inputs.get(name)
            if isinstance(value, int | float):
                cutoffs[name] = Cutoff(name, value)
    return cutoffs


def _key_of(side: Side) -> str | LiteralKey | None:
    """Return the key that this side would have as a cutoff, or None if it is neither name nor literal."""
    match side.expression:
        case ast.Name(id=name):
            return name
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            quantity = side.opposite
            # An estimate and the ends of its interval are on one scale. Its p-value and its count are not.
            if isinstance(quantity, ast.Attribute) and quantity.attr in ("low", "high"):
                quantity = quantity.value
            return LiteralKey(evaluate(side.expression, {}), ast.unparse(quantity))
    return None


def _with_side(cutoff: Cutoff, side: Side, inputs: RuleInputs) -> Cutoff:
    """Return the cutoff with one more place where it is used."""
    comparison = ast.unparse(side.comparison)
    if comparison not in cutoff.comparisons:
        cutoff = replace(cutoff, comparisons=(*cutoff.comparisons, comparison))
    estimate = estimate_on_scale_of(side.opposite, inputs)
    if estimate:
        cutoff = replace(cutoff, estimates=cutoff.estimates | {estimate})
    return cutoff


def with_cutoff(rule: str, cutoff: Cutoff, value: float) -> str:
    """Return the rule with the cutoff set to another value."""
    return ast.unparse(_replace_cutoff(rule, cutoff, ast.Constant(value)))


def _replace_cutoff(rule: str, cutoff: Cutoff, replacement: ast.expr) -> ast.expr:
    # The transformer edits the tree in place, so it cannot be given the one that `parse` has cached.
    tree = ast.parse(rule, mode="eval").body
    new_tree: ast.expr = _CutoffReplacer(cutoff, replacement).visit(tree)
    return new_tree


class _CutoffReplacer(ast.NodeTransformer):
    """Replaces a threshold wherever it is named, and a literal wherever it is a side with the same key."""

    def __init__(self, cutoff: Cutoff, replacement: ast.expr) -> None:
        self._key = cutoff.key
        self._replacement = replacement

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._replacement if node.id == self._key else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        to_replace = {side.expression for side in _own_sides(node) if _key_of(side) == self._key}
        sides = []
        for expression in sides_of(node):
            sides.append(self._replacement if expression in to_replace else self.visit(expression))
        return ast.Compare(sides[0], node.ops, sides[1:])


def turning_points(rules: Sequence[str], inputs: RuleInputs, cutoff: Cutoff) -> list[float] | None:
    """Return, in order, each value of the cutoff at which some comparison changes its answer.

    Return None unless every comparison is linear in the cutoff, since only then can they all be found.
    """
    points: set[float] = set()
    for rule in rules:
        for side in all_sides(_replace_cutoff(rule, cutoff, ast.Name(_VARIABLE))):
            if not _reads_variable_directly(side.expression):
                continue
            difference = ast.BinOp(side.expression, ast.Sub(), side.opposite)
            if not _is_linear(difference):
                return None
            points.update(_roots(difference, inputs))
    # Rounding merges points that differ only by the error of solving. Adding 0.0 turns -0.0 into 0.0.
    return sorted({float(f"{point:.13g}") + 0.0 for point in points})


def _reads_variable_directly(node: ast.AST) -> bool:
    """A further comparison, as in `count(x > cutoff)`, does not count: it has turning points of its own."""
    if isinstance(node, ast.Name):
        return node.id == _VARIABLE
    if isinstance(node, ast.Compare):
        return False
    return any(map(_reads_variable_directly, ast.iter_child_nodes(node)))


def _is_constant(node: ast.expr) -> bool:
    return _VARIABLE not in names_under(node)


def _is_linear(node: ast.expr) -> bool:
    match node:
        case ast.Name():
            return True
        case ast.UnaryOp(operand=operand):
            return _is_linear(operand)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return _is_linear(left) and _is_linear(right)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right) if _is_constant(right):
            return _is_linear(left)
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if _is_constant(left):
            return _is_linear(right)
    return _is_constant(node)


def _roots(line: ast.expr, inputs: RuleInputs) -> list[float]:
    """Return where a linear expression is 0, for each group, from its values at two points."""
    at_zero = _numbers_at(0.0, line, inputs)
    # A step as large as the values keeps their difference from being lost to rounding.
    step = max([1.0, *map(abs, at_zero)])
    at_step = _numbers_at(step, line, inputs)
    roots = []
    for first, second in zip(at_zero, at_step, strict=False):
        if first != second:
            roots.append(-step * first / (second - first))
    return roots


def _numbers_at(value: float, line: ast.expr, inputs: RuleInputs) -> list[float]:
    """Return every known number that an expression gives at this value: each group's, and a span's ends."""
    result = evaluate(line, {**inputs, _VARIABLE: value})
    results = result.values() if isinstance(result, dict) else [result]
    numbers: list[float] = []
    for number in results:
        if number is not None:
            numbers += ends(number)
    return numbers
