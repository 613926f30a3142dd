"""Whether moving a number makes a rule easier or harder to meet.

Each leaf of a rule (a name or a literal) has a slope: 1 if raising it can only help the rule to hold,
-1 if that can only hinder, and 0 if it depends on the data.
"""

import ast
from collections.abc import Iterator
from itertools import pairwise

from prereg.analyses.rules.syntax import parse, sides_of

_SLOPE_OF_LEFT_SIDE: dict[type, int] = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}


def direction_of_threshold(rule: str, name: str, rise: float) -> str | None:
    """Return what raising a threshold by `rise` does to a rule: `loosened` or `tightened`.

    The answer is empty if the change cuts both ways, and None if the rule does not read the threshold.
    """
    effects = []
    for leaf, slope in _leaves_with_slopes(parse(rule)):
        if isinstance(leaf, ast.Name) and leaf.id == name:
            effects.append(slope * rise)
    return _direction(effects) if effects else None


def direction_of_rule(before: str, after: str) -> str:
    """Return whether a change to a rule's literal numbers `loosened` or `tightened` it.

    The answer is empty if the change cuts both ways, or if anything else in the rule changed.
    """
    old_tree = parse(before)
    new_tree = parse(after)
    if _structure(old_tree) != _structure(new_tree):
        return ""
    effects = []
    leaf_pairs = zip(_leaves_with_slopes(old_tree), _leaves_with_slopes(new_tree), strict=True)
    for (old_leaf, slope), (new_leaf, _) in leaf_pairs:
        rise = _literal_or_zero(new_leaf) - _literal_or_zero(old_leaf)
        if rise:
            effects.append(slope * rise)
    return _direction(effects)


def _direction(effects: list[float]) -> str:
    if not effects:
        return ""
    if all(effect > 0 for effect in effects):
        return "loosened"
    if all(effect < 0 for effect in effects):
        return "tightened"
    return ""


def _structure(tree: ast.expr) -> list[object]:
    """Return everything about a rule but the values of its literal numbers, for comparison."""
    structure: list[object] = []
    for node in ast.walk(tree):
        is_reference = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.keyword)
        structure.append(ast.dump(node) if is_reference else type(node))
    return structure


def _literal_or_zero(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
    return 0.0


def _leaves_with_slopes(node: ast.expr, slope: int = 1) -> Iterator[tuple[ast.expr, int]]:
    """Yield each leaf under a node with its slope in the whole rule, given the node's own."""
    operands = _operands_with_slopes(node)
    if not operands:
        yield node, slope
    for operand, operand_slope in operands:
        yield from _leaves_with_slopes(operand, slope * operand_slope)


def _operands_with_slopes(node: ast.expr) -> list[tuple[ast.expr, int]]:
    """Return a node's operands, each with the way that the node moves when it rises. A leaf has none."""
    match node:
        case ast.BoolOp(values=operands):
            return [(operand, 1) for operand in operands]
        case ast.Subscript(value=owner):
            return [(owner, 1)]
        case ast.UnaryOp(op=op, operand=operand):
            return [(operand, 1 if isinstance(op, ast.UAdd) else -1)]
        case ast.BinOp():
            return _arithmetic_slopes(node)
        case ast.Compare():
            return _comparison_slopes(node)
        case ast.Call(func=ast.Name(id=function), args=arguments):
            slope = 0 if function in ("abs", "spearman") else 1
            return [(argument, slope) for argument in arguments]
    return []


def _arithmetic_slopes(node: ast.BinOp) -> list[tuple[ast.expr, int]]:
    # A factor's slope is known only if the other factor is a positive literal.
    slope_if_scaled_by_left = 1 if _literal_or_zero(node.left) > 0 else 0
    slope_if_scaled_by_right = 1 if _literal_or_zero(node.right) > 0 else 0
    match node.op:
        case ast.Add():
            return [(node.left, 1), (node.right, 1)]
        case ast.Sub():
            return [(node.left, 1), (node.right, -1)]
        case ast.Mult():
            return [(node.left, slope_if_scaled_by_right), (node.right, slope_if_scaled_by_left)]
        case ast.Div():
            return [(node.left, slope_if_scaled_by_right), (node.right, 0)]
    return [(node.left, 0), (node.right, 0)]


def _comparison_slopes(node: ast.Compare) -> list[tuple[ast.expr, int]]:
    """The middle of a chain such as `0 < x < 1` comes twice, once for each comparison that it is in."""
    slopes = []
    for op, (left, right) in zip(node.ops, pairwise(sides_of(node)), strict=True):
        slope = _SLOPE_OF_LEFT_SIDE.get(type(op), 0)
        slopes += [(left, slope), (right, -slope)]
    return slopes
