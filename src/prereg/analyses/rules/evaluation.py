"""Deciding a rule from its thresholds and estimates, and showing the working."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from prereg.analyses.estimate import Value
from prereg.analyses.rules import values
from prereg.analyses.rules.syntax import OTHERWISE, OVER_NUMBERS, group_named, parse
from prereg.analyses.rules.values import Span, Truth
from prereg.artifacts.columns import label_text
from prereg.words import figure

Group = tuple[str, ...]
Evidence = Mapping[str, float | list[Value] | None]
"""Each threshold's number, and each estimate's values."""

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: values.add,
    ast.Sub: values.subtract,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
SIGNS: dict[type, frozenset[int]] = {
    ast.Lt: frozenset({-1}),
    ast.LtE: frozenset({-1, 0}),
    ast.Gt: frozenset({1}),
    ast.GtE: frozenset({0, 1}),
    ast.Eq: frozenset({0}),
    ast.NotEq: frozenset({-1, 1}),
}
"""The signs of `left - right` for which each comparison holds."""
_OVER_TRUTHS: dict[str, Callable[[Sequence[Truth]], Any]] = {
    "count": values.count,
    "all": values.every,
    "any": values.some,
}


class Ruling(Struct, frozen=True):
    truth: Truth
    """For a rule that is decided by group, whether it holds in all of them."""
    groups: dict[Group, Truth]
    working: str
    """The rule with its values filled in."""


def decide(rule: str, evidence: Evidence) -> Ruling:
    if rule == OTHERWISE:
        return Ruling(True, {}, OTHERWISE)
    tree = parse(rule)
    result = evaluate(tree, evidence)
    working = _working(tree, evidence)
    if isinstance(result, dict):
        return Ruling(values.every(list(result.values())) if result else None, result, working)
    return Ruling(result, {}, working)


def evaluate(node: ast.expr, evidence: Evidence, field: str = "value") -> Any:
    """A number or a truth, or a dict of them by group. The rule's shape was checked at registration."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _read(evidence.get(name), field)
        case ast.Attribute(value=owner, attr=attribute):
            return evaluate(owner, evidence, attribute)
        case ast.Subscript(value=owner, slice=index):
            groups = evaluate(owner, evidence, field)
            return groups.get(group_named(index)) if isinstance(groups, dict) else None
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _by_group(values.negate, evidence, operand)
        case ast.UnaryOp(op=op, operand=operand):
            sign = -1.0 if isinstance(op, ast.USub) else 1.0
            return _by_group(partial(values.calculate, operator.mul, sign), evidence, operand)
        case ast.BinOp(left=left, op=op, right=right):
            return _by_group(partial(values.calculate, _ARITHMETIC[type(op)]), evidence, left, right)
        case ast.BoolOp(op=op, values=operands):
            join = values.every if isinstance(op, ast.And) else values.some
            return _by_group(lambda *truths: join(truths), evidence, *operands)
        case ast.Compare(left=left, ops=ops, comparators=rest):
            signs = [SIGNS[type(op)] for op in ops]
            return _by_group(partial(_chained, signs), evidence, left, *rest)
        case ast.Call(func=ast.Name(id=function), args=arguments):
            return _call(function, arguments, evidence)
    return None


def _chained(signs: Sequence[frozenset[int]], *sides: values.Number) -> Truth:
    return values.every(list(map(values.compare, signs, sides, sides[1:])))


def _read(found: float | list[Value] | None, field: str) -> Any:
    if not isinstance(found, list):
        return None if found is None else float(found)
    numbers = {}
    for value in found:
        # The count of an estimate that is unknown is no evidence either: `x.n < 5` must not pass on nothing.
        number = None if value.value is None else getattr(value, field)
        numbers[tuple(map(label_text, value.group.values()))] = None if number is None else float(number)
    return numbers.get((), numbers)


def _by_group(operation: Callable[..., Any], evidence: Evidence, *operands: ast.expr) -> Any:
    results = [evaluate(operand, evidence) for operand in operands]
    grouped = [result for result in results if isinstance(result, dict)]
    if not grouped:
        return operation(*results)
    return {
        group: operation(*(result.get(group) if isinstance(result, dict) else result for result in results))
        for group in {group: None for result in grouped for group in result}
    }


def _call(function: str, arguments: list[ast.expr], evidence: Evidence) -> Any:
    if function == "abs":
        return _by_group(partial(values.calculate, lambda _, x: abs(x), 0.0), evidence, *arguments)
    if function in OVER_NUMBERS and len(arguments) > 1:
        return _by_group(lambda *numbers: values.summarise(function, numbers), evidence, *arguments)
    rows = _by_group(lambda *row: row, evidence, *arguments)
    if not rows or not isinstance(rows, dict):
        return None
    columns = list(zip(*rows.values(), strict=True))
    if function == "spearman":
        return values.spearman(*columns)
    if function in _OVER_TRUTHS:
        return _OVER_TRUTHS[function](columns[0])
    return values.summarise(function, columns[0])


def _working(tree: ast.expr, evidence: Evidence) -> str:
    """As few digits as it takes for no two numbers that differ to look alike."""
    for digits in (3, 5, 8, 12):
        shown: dict[str, set[float]] = {}
        filled = _filled(tree, evidence, digits, shown)
        if all(values.same(min(numbers), max(numbers)) for numbers in shown.values()):
            break
    return ast.unparse(filled)


def _filled(node: ast.expr, evidence: Evidence, digits: int, shown: dict[str, set[float]]) -> ast.expr:
    def fill(child: ast.expr) -> ast.expr:
        return _filled(child, evidence, digits, shown)

    match node:
        case ast.BoolOp():
            return ast.BoolOp(node.op, [fill(operand) for operand in node.values])
        case ast.Compare():
            return ast.Compare(fill(node.left), node.ops, [fill(side) for side in node.comparators])
        case ast.BinOp():
            return ast.BinOp(fill(node.left), node.op, fill(node.right))
        case ast.UnaryOp():
            return ast.UnaryOp(node.op, fill(node.operand))
        case ast.Call(func=ast.Name(id="abs")):
            return ast.Call(node.func, [fill(node.args[0])], [])
        case ast.Call(func=ast.Name(id="count" | "all" | "any" as function), args=[argument]):
            truths = evaluate(argument, evidence)
            tally = _tally(list(truths.values()) if isinstance(truths, dict) else [None])
            return ast.Name(tally if function == "count" else f"{function}({tally})")
    result = evaluate(node, evidence)
    if isinstance(result, dict):
        return node
    if isinstance(result, Span):
        return ast.Name(f"({figure(result.least)} to {figure(result.most)})")
    if result is not None:
        shown.setdefault(figure(result, digits), set()).add(result)
    return ast.Name(figure(result, digits))


def _tally(truths: list[Truth]) -> str:
    unknown = f" ({truths.count(None)} unknown)" if None in truths else ""
    return f"{truths.count(True)} of {len(truths)}{unknown}"
