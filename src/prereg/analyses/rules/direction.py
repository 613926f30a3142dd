"""Whether moving a number makes a rule easier or harder to meet."""

import ast
from collections.abc import Iterator

from prereg.analyses.rules.syntax import parse


def direction_of_threshold(rule: str, name: str, rise: float) -> str | None:
    """`loosened`, `tightened`, empty if it cuts both ways, or None if the rule does not read it."""
    leaves = _leaves(parse(rule), 1)
    slopes = [slope for leaf, slope in leaves if isinstance(leaf, ast.Name) and leaf.id == name]
    return _word([slope * rise for slope in slopes]) if slopes else None


def direction_of_rule(before: str, after: str) -> str:
    """The direction of a change to a rule's literal numbers. Empty if anything else changed."""
    old, new = list(ast.walk(parse(before))), list(ast.walk(parse(after)))
    if list(map(_form, old)) != list(map(_form, new)):
        return ""
    pairs = zip(_leaves(parse(before), 1), _leaves(parse(after), 1), strict=True)
    moves = [(slope, _number(b) - _number(a)) for (a, slope), (b, _) in pairs]
    return _word([slope * rise for slope, rise in moves if rise])


def _form(node: ast.AST) -> object:
    return ast.dump(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else type(node)


def _number(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
    return 0.0


def _word(effects: list[float]) -> str:
    if effects and all(effect > 0 for effect in effects):
        return "loosened"
    return "tightened" if effects and all(effect < 0 for effect in effects) else ""


def _leaves(node: ast.expr, slope: int) -> Iterator[tuple[ast.expr, int]]:
    """Each leaf with the sign of its pull towards true. 0 where that depends on the data."""
    match node:
        case ast.BoolOp(values=operands):
            parts = [(operand, 1) for operand in operands]
        case ast.UnaryOp(op=op, operand=operand):
            parts = [(operand, 1 if isinstance(op, ast.UAdd) else -1)]
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
            parts = [(left, 1), (right, 1 if isinstance(op, ast.Add) else -1)]
        case ast.BinOp(left=left, op=op, right=right):
            scales = not isinstance(op, ast.Pow)
            parts = [
                (left, int(scales and _number(right) > 0)),
                (right, int(isinstance(op, ast.Mult) and _number(left) > 0)),
            ]
        case ast.Compare(left=first, ops=ops, comparators=rest):
            parts = []
            for left, comparison, right in zip([first, *rest], ops, rest, strict=False):
                sign = isinstance(comparison, ast.Gt | ast.GtE) - isinstance(comparison, ast.Lt | ast.LtE)
                parts += [(left, sign), (right, -sign)]
        case ast.Call(func=ast.Name(id=function), args=arguments):
            parts = [(argument, int(function not in ("abs", "spearman"))) for argument in arguments]
        case _:
            parts = []
            yield node, slope
    for part, sign in parts:
        yield from _leaves(part, slope * sign)
