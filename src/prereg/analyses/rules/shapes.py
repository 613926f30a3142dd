"""Checking a rule against a plan's names, as a type checker would.

Guarantees: a rule that passes `check_rule` uses only the rule language, gives a yes or no, and reads an
estimate. The rest of this package relies on that, and does not check again.
"""

import ast
from collections.abc import Mapping

from msgspec import Struct

from prereg.analyses.rules.groups import split_by
from prereg.analyses.rules.syntax import (
    ATTRIBUTES,
    FUNCTIONS,
    OTHERWISE,
    OVER_TRUTHS,
    Group,
    RuleError,
    group_named,
    keys_kept,
    names_in,
    normalise,
    parse,
    pools_groups,
    sides_of,
)
from prereg.words import listing, plural, suggestion

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_MAX_LITERAL = 1e300


class Shape(Struct, frozen=True):
    """What an expression gives: a number or a truth, either once or for each group."""

    is_truth: bool = False
    by: tuple[str, ...] = ()
    """The columns that it is grouped by."""
    groups: frozenset[Group] | None = None
    """The groups that the plan lists, or None if it lists none."""


class Symbol(Struct, frozen=True):
    """What a name in a rule stands for: a threshold or an estimate."""

    shape: Shape = Shape()
    attributes: frozenset[str] | None = None
    """The attributes that an estimate has, or None for a threshold."""


def check_rule(rule: str, symbols: Mapping[str, Symbol]) -> Shape:
    """Return a rule's shape. Raise RuleError unless it gives one truth, or one for each listed group."""
    tree = parse(rule)
    shape = _ShapeChecker(symbols).shape_of(tree)
    if not shape.is_truth:
        raise RuleError(f"`{normalise(rule)}` is a number, not a yes or no. Compare it with something.")
    if not any(symbols[name].attributes for name in names_in(rule)):
        raise RuleError(f"`{normalise(rule)}` reads no estimate, so the data could not change its verdict.")
    _require_listed_groups(shape, tree)
    return shape


def _require_listed_groups(shape: Shape, node: ast.expr) -> None:
    if shape.by and shape.groups is None:
        raise RuleError(
            f"`{ast.unparse(node)}` goes over groups that the plan does not list, so a missing one would go "
            f"unseen. Give the phase `expect: {{cells: {{{shape.by[0]}: [...]}}}}`."
        )


class _ShapeChecker:
    """Works out the shape of each part of a rule, and raises RuleError at the first part that has none."""

    def __init__(self, symbols: Mapping[str, Symbol]) -> None:
        self.symbols = symbols

    def shape_of(self, node: ast.expr) -> Shape:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if abs(number) > _MAX_LITERAL:
                    raise RuleError("a number in the rule is too large.")
                return Shape()
            case ast.Name(id=name):
                return self._look_up(name).shape
            case ast.Attribute():
                return self._of_attribute(node)
            case ast.Subscript():
                return self._of_one_group(node)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._of_operator([operand], takes_truths=True, gives_truth=True)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                return self._of_operator([operand])
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC):
                return self._of_operator([left, right])
            case ast.BoolOp(values=operands):
                return self._of_operator(operands, takes_truths=True, gives_truth=True)
            case ast.Compare(ops=ops) if all(isinstance(op, _COMPARISONS) for op in ops):
                return self._of_operator(sides_of(node), gives_truth=True)
            case ast.Call(func=ast.Name(id=function)):
                return self._of_call(function, node)
        raise RuleError(
            f"`{ast.unparse(node)}` is not part of the rule language, which has numbers, comparisons, "
            f"+ - * / **, and, or, not, and the functions {listing(FUNCTIONS, 20)}."
        )

    def _look_up(self, name: str) -> Symbol:
        if name in self.symbols:
            return self.symbols[name]
        if name.lower() == OTHERWISE:
            raise RuleError(f"`{OTHERWISE}` is in lower case, and stands alone as the last outcome's rule.")
        raise RuleError(f"{name} is neither an estimate nor a threshold. {suggestion(name, self.symbols)}")

    def _of_attribute(self, node: ast.Attribute) -> Shape:
        """Return the shape of `x.low` or `x["a"].low`."""
        owner = node.value.value if isinstance(node.value, ast.Subscript) else node.value
        available = self._look_up(owner.id).attributes if isinstance(owner, ast.Name) else None
        name = ast.unparse(owner)
        if available is None:
            raise RuleError(f"only an estimate has .{node.attr}, and `{name}` is not one.")
        if node.attr not in ATTRIBUTES:
            raise RuleError(f"an estimate has no .{node.attr}. {suggestion(node.attr, ATTRIBUTES)}")
        if node.attr not in available:
            option = "`adjust`" if "low" in available else "`cluster`: its independent units, or `rows`"
            raise RuleError(f"{name}.{node.attr} needs the estimate {name} to give {option}.")
        return self.shape_of(node.value)

    def _of_one_group(self, node: ast.Subscript) -> Shape:
        """Return the shape of `x["a"]`."""
        shape = self.shape_of(node.value)
        group = group_named(node.slice)
        if len(group) != len(shape.by):
            grouping = f"is grouped by {listing(shape.by)}" if shape.by else "has no groups"
            raise RuleError(
                f"`{ast.unparse(node)}` gives {plural(len(group), 'label')}, but `{ast.unparse(node.value)}` "
                f"{grouping}."
            )
        if shape.groups is not None and group not in shape.groups:
            listed = sorted(map(", ".join, shape.groups))
            raise RuleError(
                f"`{ast.unparse(node)}` is not a listed group. {suggestion(', '.join(group), listed)}"
            )
        return Shape(shape.is_truth)

    def _of_operator(
        self, operands: list[ast.expr], *, takes_truths: bool = False, gives_truth: bool = False
    ) -> Shape:
        """Return the shape of an operation that is applied group by group."""
        result = Shape(gives_truth)
        for operand in operands:
            shape = self.shape_of(operand)
            if takes_truths and not shape.is_truth:
                raise RuleError(f"`{ast.unparse(operand)}` is a number, where the rule needs a comparison.")
            if shape.is_truth and not takes_truths:
                raise RuleError(f"`{ast.unparse(operand)}` is a yes or no, where the rule needs a number.")
            if not shape.by:
                continue
            if result.by and (shape.by, shape.groups) != (result.by, result.groups):
                raise RuleError(f"`{ast.unparse(operand)}` has other groups than what it is combined with.")
            result = Shape(gives_truth, shape.by, shape.groups)
        return result

    def _of_call(self, function: str, call: ast.Call) -> Shape:
        arguments = call.args
        if function not in FUNCTIONS:
            raise RuleError(f"there is no function {function}. {suggestion(function, FUNCTIONS)}")
        _check_keywords(call)
        if function in ("min", "max") and len(arguments) > 1:
            return self._of_operator(arguments)
        expected = 2 if function == "spearman" else 1
        if len(arguments) != expected:
            raise RuleError(f"{function} takes {plural(expected, 'argument')}, not {len(arguments)}.")
        shape = self._of_operator(arguments, takes_truths=function in OVER_TRUTHS)
        if function == "abs":
            return shape
        for argument in arguments:
            if not self.shape_of(argument).by:
                raise RuleError(
                    f"{function} goes over groups, and `{ast.unparse(argument)}` has none. Use `by`."
                )
            _require_listed_groups(shape, argument)
        return _pooled_shape(call, shape, is_truth=function in ("all", "any"))


def _check_keywords(call: ast.Call) -> None:
    if not call.keywords:
        return
    if [keyword.arg for keyword in call.keywords] != ["by"] or not keys_kept(call):
        advice = 'Write it like `any(x > 0, by="layer")`, which has one answer for each layer.'
        raise RuleError(f"`{ast.unparse(call)}` may name only `by`, once, with a column. {advice}")
    if not pools_groups(call):
        raise RuleError(f"`{ast.unparse(call)}` does not go over groups. Remove its `by`.")


def _pooled_shape(call: ast.Call, operands: Shape, is_truth: bool) -> Shape:
    """Return the shape of a function over groups: one result, or one for each group of its `by`."""
    keys = keys_kept(call)
    if not keys:
        return Shape(is_truth)
    text = ast.unparse(call)
    for key in keys:
        if key not in operands.by:
            raise RuleError(f"`{text}` has no groups by {key}. {suggestion(key, operands.by)}")
    if len(set(keys)) < len(keys):
        raise RuleError(f"`{text}` names a column twice. Name each once.")
    if len(keys) == len(operands.by):
        raise RuleError(f"`{text}` keeps every column, so it has none to go over. Leave one out of `by`.")
    listed = [dict(zip(operands.by, group, strict=True)) for group in operands.groups or ()]
    return Shape(is_truth, keys, frozenset(split_by(keys, listed)))
