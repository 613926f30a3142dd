"""A rule as a claim about terms, for reasoning about it without data.

An expression that is decided by group becomes a claim about one group, which stands for any of them.
"""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.evaluation import SIGNS, Group, evaluate
from prereg.analyses.rules.ranges import Range
from prereg.analyses.rules.syntax import OVER_TRUTHS, group_named

ANY_SIGN = frozenset({-1, 0, 1})


class Facts(NamedTuple):
    """What a plan says about the names in its rules."""

    thresholds: Mapping[str, float | None]
    """None for a fraction of an anchor."""
    estimates: Mapping[str, Estimate]
    groups: Mapping[str, int]
    """How many groups each estimate has, where the plan lists them."""
    limits: Mapping[tuple[str, str], Range] = {}
    """Further bounds, by estimate and attribute."""


class Field(NamedTuple):
    name: str
    attribute: str
    group: Group | None


class Applied(NamedTuple):
    function: str
    operands: "tuple[Term, ...]"


class Summary(NamedTuple):
    """A number over all groups, whose operands are about any one group."""

    function: str
    operands: "tuple[Term, ...]"
    over_groups: bool = True
    """Terms are compared as tuples, and this keeps `min(x)` from equalling an `Applied`."""


class Count(NamedTuple):
    claim: "Claim"
    groups: int


class Comparison(NamedTuple):
    left: "Term"
    signs: frozenset[int]
    right: "Term"


class Joined(NamedTuple):
    every: bool
    """Whether all the parts hold, or at least one."""
    parts: "tuple[Claim, ...]"


Term = float | Field | Applied | Summary | Count
Claim = Comparison | Joined


def opposite(claim: Claim) -> Claim:
    """The claim that this one is false, which is more than that it is not true."""
    if isinstance(claim, Joined):
        return Joined(not claim.every, tuple(map(opposite, claim.parts)))
    return claim._replace(signs=ANY_SIGN - claim.signs)


def claim_of(node: ast.expr, facts: Facts, group: Group | None = None) -> Claim:
    match node:
        case ast.UnaryOp(operand=operand):
            return opposite(claim_of(operand, facts, group))
        case ast.BoolOp(op=op, values=parts):
            return Joined(isinstance(op, ast.And), tuple(claim_of(part, facts, group) for part in parts))
        case ast.Subscript(value=owner, slice=index):
            return claim_of(owner, facts, group_named(index))
        case ast.Call(func=ast.Name(id=function), args=[argument]):
            count = _count(argument, facts)
            return Comparison(count, SIGNS[ast.GtE], float(count.groups) if function == "all" else 1.0)
    assert isinstance(node, ast.Compare)
    sides = [term_of(side, facts, group) for side in (node.left, *node.comparators)]
    return Joined(True, tuple(map(Comparison, sides, (SIGNS[type(op)] for op in node.ops), sides[1:])))


def term_of(node: ast.expr, facts: Facts, group: Group | None = None, attribute: str = "value") -> Term:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            if (known := facts.thresholds.get(name)) is not None:
                return float(known)
            is_grouped = name in facts.estimates and facts.estimates[name].by
            return Field(name, attribute, group if is_grouped else None)
        case ast.Attribute(value=owner, attr=attr):
            return term_of(owner, facts, group, attr)
        case ast.Subscript(value=owner, slice=index):
            return term_of(owner, facts, group_named(index), attribute)
        case ast.Call(func=ast.Name(id=function), args=[argument]) if function in OVER_TRUTHS:
            return _count(argument, facts)
    function, operands = _operation(node)
    if isinstance(node, ast.Call) and function != "abs" and (len(operands) == 1 or function == "spearman"):
        return Summary(function, tuple(term_of(operand, facts) for operand in operands))
    terms = tuple(term_of(operand, facts, group) for operand in operands)
    if all(isinstance(term, float) for term in terms):
        folded = evaluate(node, facts.thresholds)
        if isinstance(folded, float):
            return folded
    return terms[0] if function == "UAdd" else Applied(function, terms)


def _operation(node: ast.expr) -> tuple[str, list[ast.expr]]:
    if isinstance(node, ast.BinOp):
        return type(node.op).__name__, [node.left, node.right]
    if isinstance(node, ast.UnaryOp):
        return type(node.op).__name__, [node.operand]
    assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    return node.func.id, node.args


def _count(argument: ast.expr, facts: Facts) -> Count:
    claim = claim_of(argument, facts)
    return Count(claim, _groups_in(claim, facts))


def _groups_in(item: Claim | Term, facts: Facts) -> int:
    match item:
        case Field(name, _, None):
            return facts.groups.get(name, 0)
        case Comparison(left, _, right):
            return max(_groups_in(left, facts), _groups_in(right, facts))
        case Joined(_, parts) | Applied(_, parts):
            return max(_groups_in(part, facts) for part in parts)
    return 0
