"""A rule in English: `lift is at least 0.15 and the lower end of lift's interval is above 0`.

Guarantee: it states the same condition as the rule. What has no plain wording is quoted as it was written.
"""

import ast

from prereg.analyses.rules.evaluation import RuleInputs, evaluate
from prereg.analyses.rules.ruling import DIGITS_TO_TRY
from prereg.analyses.rules.syntax import OTHERWISE, group_named, names_under, parse, sides_of
from prereg.analyses.rules.values import nearly_equal
from prereg.words import figure

_RELATIONS: dict[type, str] = {
    ast.Lt: "below",
    ast.LtE: "at most",
    ast.Gt: "above",
    ast.GtE: "at least",
    ast.Eq: "exactly",
    ast.NotEq: "other than",
}
_ATTRIBUTES = {
    "low": "the lower end of the interval of {}",
    "high": "the upper end of the interval of {}",
    "p": "the p-value of {}",
    "p_adjusted": "the adjusted p-value of {}",
    "n": "the sample size of {}",
}
_POOLS = {"mean": "mean", "median": "median", "min": "lowest", "max": "highest"}
_THRESHOLD_DIGITS = 6


def paraphrase(rule: str, inputs: RuleInputs) -> str:
    """Return a rule's condition, with its thresholds filled in. `otherwise` has none.

    A number that a reader could not take from the estimates, such as a count, follows in brackets.
    """
    return "" if rule == OTHERWISE else _condition(parse(rule), inputs)


def _condition(node: ast.expr, inputs: RuleInputs) -> str:
    match node:
        case ast.BoolOp(op=op, values=operands):
            joiner = " and " if isinstance(op, ast.And) else " or "
            return joiner.join(_enclosed(operand, inputs) for operand in operands)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return f"it is not so that ({_condition(operand, inputs)})"
        case ast.Call(func=ast.Name(id="all" | "any" as function), args=[argument], keywords=[]):
            extent = "every group" if function == "all" else "some group"
            return f"{_enclosed(argument, inputs)} in {extent}{_tally(argument, inputs)}"
        case ast.Compare(ops=ops):
            sides = sides_of(node)
            links = zip(sides, ops, sides[1:], strict=False)
            return " and ".join(_comparison(left, op, right, inputs) for left, op, right in links)
    return ast.unparse(node)


def _enclosed(node: ast.expr, inputs: RuleInputs) -> str:
    """Return a condition that is part of another, in brackets if it has an `and` or an `or` of its own."""
    is_compound = isinstance(node, ast.BoolOp) or (isinstance(node, ast.Compare) and len(node.ops) > 1)
    return f"({_condition(node, inputs)})" if is_compound else _condition(node, inputs)


def _tally(condition: ast.expr, inputs: RuleInputs) -> str:
    by_group = evaluate(condition, inputs)
    if not isinstance(by_group, dict):
        return ""
    truths = list(by_group.values())
    unknown = f", and unknown in {truths.count(None)}" if None in truths else ""
    return f" (here {truths.count(True)} of {len(truths)}{unknown})"


def _comparison(left: ast.expr, op: ast.cmpop, right: ast.expr, inputs: RuleInputs) -> str:
    return f"{_side(left, right, inputs)} is {_RELATIONS[type(op)]} {_side(right, left, inputs)}"


def _side(node: ast.expr, opposite: ast.expr, inputs: RuleInputs) -> str:
    """Return a threshold as its number, and anything else by name."""
    match node:
        case ast.Call(func=ast.Name(id="count"), args=[condition], keywords=[]):
            return f"the number of groups in which {_enclosed(condition, inputs)}{_tally(condition, inputs)}"
    number = evaluate(node, inputs)
    if not isinstance(number, float):
        return _quantity(node)
    digits = _digits_that_differ(number, evaluate(opposite, inputs))
    if not any(isinstance(inputs.get(name), list) for name in names_under(node)):
        return figure(number, max(digits, _THRESHOLD_DIGITS))
    if _is_reported(node) and digits == DIGITS_TO_TRY[0]:
        return _quantity(node)
    return f"{_quantity(node)} (here {figure(number, digits)})"


def _digits_that_differ(number: float, other: object) -> int:
    """Return the fewest digits with which 0.1499 does not look like the 0.15 that it missed."""
    if not isinstance(other, float) or nearly_equal(number, other):
        return DIGITS_TO_TRY[0]
    for digits in DIGITS_TO_TRY:
        if figure(number, digits) != figure(other, digits):
            return digits
    return DIGITS_TO_TRY[-1]


def _is_reported(node: ast.expr) -> bool:
    """Return whether an expression is an estimate's value or an end of its interval."""
    if isinstance(node, ast.Attribute):
        return node.attr in ("low", "high")
    return isinstance(node, ast.Name | ast.Subscript)


def _quantity(node: ast.expr) -> str:
    match node:
        case ast.Attribute(value=owner, attr=attribute):
            return _ATTRIBUTES[attribute].format(_quantity(owner))
        case ast.Subscript(value=owner, slice=index):
            return f"{_quantity(owner)} for {', '.join(group_named(index))}"
        case ast.Call(func=ast.Name(id="abs"), args=[argument]):
            return f"the size of {_quantity(argument)}"
        case ast.Call(func=ast.Name(id="spearman"), args=[first, second], keywords=[]):
            return f"the rank correlation of {_quantity(first)} with {_quantity(second)}"
        case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]) if function in _POOLS:
            return f"the {_POOLS[function]} over the groups of {_quantity(argument)}"
    return ast.unparse(node)
