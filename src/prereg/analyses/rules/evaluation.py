"""Evaluating an expression of the rule language from thresholds and estimates.

A result is a number or a truth as `values` defines them or, for an expression that is decided by group,
a dict of those by group. Only `shapes.check_rule` knows which, so results are typed as `Any`.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from prereg.analyses.estimate import Value
from prereg.analyses.rules import values
from prereg.analyses.rules.groups import GroupLabels, as_group, groups_of_operands, split_by
from prereg.analyses.rules.syntax import Group, group_named, keys_kept, pools_groups, sides_of
from prereg.analyses.rules.values import Number, Truth

RuleInputs = Mapping[str, float | list[Value] | None]
"""Each threshold's number, and each estimate's values by group. A name that is None or absent is unknown."""

SIGNS: dict[type, frozenset[int]] = {
    ast.Lt: frozenset({-1}),
    ast.LtE: frozenset({-1, 0}),
    ast.Gt: frozenset({1}),
    ast.GtE: frozenset({0, 1}),
    ast.Eq: frozenset({0}),
    ast.NotEq: frozenset({-1, 1}),
}
"""The signs of `left - right` for which each comparison holds."""
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: values.add,
    ast.Sub: values.subtract,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_OVER_TRUTHS: dict[str, Callable[[Sequence[Truth]], Any]] = {
    "count": values.count,
    "all": values.every,
    "any": values.some,
}


def evaluate(node: ast.expr, inputs: RuleInputs, attribute: str = "value") -> Any:
    """Return the result of an expression whose shape has been checked.

    `attribute` is what to read of an estimate. It is handed down from `x["a"].low` to the name `x`.
    """
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _read_input(inputs.get(name), attribute)
        case ast.Attribute(value=owner):
            return evaluate(owner, inputs, node.attr)
        case ast.Subscript(value=owner, slice=index):
            by_group = evaluate(owner, inputs, attribute)
            return by_group.get(group_named(index)) if isinstance(by_group, dict) else None
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _apply_by_group(values.negate, [operand], inputs)
        case ast.UnaryOp(op=op, operand=operand):
            sign = -1.0 if isinstance(op, ast.USub) else 1.0
            return _apply_by_group(partial(values.calculate, operator.mul, sign), [operand], inputs)
        case ast.BinOp(left=left, op=op, right=right):
            return _apply_by_group(partial(values.calculate, _ARITHMETIC[type(op)]), [left, right], inputs)
        case ast.BoolOp(op=op, values=operands):
            join = values.every if isinstance(op, ast.And) else values.some
            return _apply_by_group(lambda *truths: join(truths), operands, inputs)
        case ast.Compare(ops=ops):
            return _apply_by_group(partial(_compare_chain, ops), sides_of(node), inputs)
        case ast.Call(func=ast.Name(id=function)):
            return _call(function, node, inputs)
    return None


def is_estimate(name: str, inputs: RuleInputs) -> bool:
    """Return whether a name stands for an estimate that has been measured."""
    return isinstance(inputs.get(name), list)


def _read_input(threshold_or_values: float | list[Value] | None, attribute: str) -> Any:
    if threshold_or_values is None:
        return None
    if not isinstance(threshold_or_values, list):
        return float(threshold_or_values)
    by_group = {}
    for value in threshold_or_values:
        by_group[as_group(value.group)] = _read_attribute(value, attribute)
    # An estimate without `by` has one value, whose group has no labels.
    return by_group.get((), by_group)


def _read_attribute(value: Value, attribute: str) -> float | None:
    # The count of an estimate that is unknown is no evidence either: `x.n < 5` must not pass on nothing.
    if value.value is None:
        return None
    number = getattr(value, attribute)
    return None if number is None else float(number)


def _apply_by_group(operation: Callable[..., Any], operands: list[ast.expr], inputs: RuleInputs) -> Any:
    """Evaluate the operands and apply the operation to them, once for each group if any has groups."""
    results = [evaluate(operand, inputs) for operand in operands]
    grouped_results = [result for result in results if isinstance(result, dict)]
    if not grouped_results:
        return operation(*results)
    by_group = {}
    for grouped_result in grouped_results:
        for group in grouped_result:
            if group not in by_group:
                by_group[group] = operation(*[_in_group(result, group) for result in results])
    return by_group


def _in_group(result: Any, group: Group) -> Any:
    """Return one group's part of a result. A result without groups serves all, and a missing one is None."""
    return result.get(group) if isinstance(result, dict) else result


def _compare_chain(ops: list[ast.cmpop], *sides: Number) -> Truth:
    """Return whether each comparison in a chain such as `0 < x <= 1` holds."""
    truths = []
    for position, op in enumerate(ops):
        truths.append(values.compare(SIGNS[type(op)], sides[position], sides[position + 1]))
    return values.every(truths)


def _absolute(number: Number) -> Number:
    # `calculate` handles spans and unknowns, and takes two operands. The second is ignored here.
    return values.calculate(lambda first, _: abs(first), number, 0.0)


def _call(function: str, call: ast.Call, inputs: RuleInputs) -> Any:
    if function == "abs":
        return _apply_by_group(_absolute, call.args, inputs)
    if not pools_groups(call):
        return _apply_by_group(lambda *numbers: values.summarise(function, numbers), call.args, inputs)
    # Make a table, with a row for each group and a column for each argument.
    rows = _apply_by_group(lambda *row: row, call.args, inputs)
    if not rows or not isinstance(rows, dict):
        return None
    keys = keys_kept(call)
    if not keys:
        return _pool(function, list(rows.values()))
    columns = list(groups_of_operands(call, partial(_measured_groups, inputs))[0])
    every_group = [dict(zip(columns, group, strict=True)) for group in rows]
    by_pool = {}
    for pool, members in split_by(keys, every_group).items():
        by_pool[pool] = _pool(function, [rows[group] for group in members])
    return by_pool


def _measured_groups(inputs: RuleInputs, name: str) -> list[GroupLabels]:
    measured = inputs.get(name)
    if not isinstance(measured, list):
        return []
    return [value.group for value in measured if value.group]


def _pool(function: str, rows: list[tuple[Any, ...]]) -> Any:
    """Return a function's one result for several groups, given its arguments' results in each."""
    columns = list(zip(*rows, strict=True))
    if function == "spearman":
        return values.spearman(*columns)
    if function in _OVER_TRUTHS:
        return _OVER_TRUTHS[function](columns[0])
    return values.summarise(function, columns[0])
