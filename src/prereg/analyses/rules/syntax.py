"""What a rule may say. Rules use Python's expression syntax, and are parsed, never executed."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from functools import cache

from msgspec import Struct

from prereg.artifacts.columns import label_text
from prereg.words import listing, plural, suggestion

OTHERWISE = "otherwise"
OVER_TRUTHS = ("count", "all", "any")
OVER_NUMBERS = ("mean", "median", "min", "max")
FUNCTIONS = ("abs", *OVER_TRUTHS, *OVER_NUMBERS, "spearman")
ATTRIBUTES = ("low", "high", "p", "p_adjusted", "n")
_MOST_CHARACTERS = 10_000
_MOST_DEPTH = 100
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)

_TYPESET = {"≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "×": "*", "÷": "/"}
_MISREAD = {
    "#": "would hide the rest of the rule. Put the comment on a line above the rule's key",
    r"(?<![\w.])(?<![eE][+-])\d+,\d+": "has a comma. Write numbers as 0.15 or 1000",
}
"""What Python would read, and not as it was meant."""
_UNREADABLE = {
    "[“”„‘’]": "is a curly quote. Use a straight one",
    r"&&|\|\||!(?!=)|\b(?:AND|OR|NOT)\b": "is written `and`, `or` or `not`",
    "=>|=<": "is written `>=` or `<=`",
    "%": "is not understood. Write 15% as 0.15",
}
_QUOTED = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
_LABELS = rf"({_QUOTED}|\[(?:{_QUOTED}|[-\w.,+ ])*+\])"


class RuleError(ValueError):
    pass


class Shape(Struct, frozen=True):
    """What an expression gives: a number or a truth, once or for each group."""

    truth: bool = False
    by: tuple[str, ...] = ()
    groups: frozenset[tuple[str, ...]] | None = None
    """The groups that the plan lists, as text."""


class Name(Struct, frozen=True):
    """A threshold or an estimate, as a rule sees it."""

    shape: Shape = Shape()
    attributes: frozenset[str] | None = None
    """None for a threshold."""


def _as_python(rule: str) -> str:
    """The rule on one line, with typeset signs and spaces made plain. Labels are left as they are."""
    parts = re.split(_LABELS, " ".join(rule.strip().splitlines()))
    parts[::2] = [re.sub(r"\s", " ", part).translate(str.maketrans(_TYPESET)) for part in parts[::2]]
    return "".join(parts)


def _refuse_slips(rule: str, slips: Mapping[str, str]) -> None:
    outside_labels = re.sub(_LABELS, " ", rule)
    for pattern, advice in slips.items():
        if found := re.search(pattern, outside_labels):
            raise RuleError(f"`{found[0]}` {advice}.")


@cache
def parse(rule: str) -> ast.expr:
    if len(rule) > _MOST_CHARACTERS:
        raise RuleError(f"a rule may have {_MOST_CHARACTERS:,} characters, and this has {len(rule):,}.")
    rule = _as_python(rule)
    _refuse_slips(rule, _MISREAD)
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's own, as for `1and x`
            tree = ast.parse(rule, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        _refuse_slips(rule, _UNREADABLE)
        cause = getattr(error, "msg", "it is nested too deeply")
        raise RuleError(
            f"cannot read the rule: {cause}. Write it like `lift >= 0.15 and lift.low > 0`."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(_MOST_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RuleError(f"a rule may be nested {_MOST_DEPTH} deep, and this is deeper.")
    return tree


def tidy(rule: str) -> str:
    """One spelling for each rule, so that respacing it is no change."""
    return ast.unparse(parse(rule))


def names_under(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if node.id == OTHERWISE else [node.id]
    if isinstance(node, ast.Subscript):
        return names_under(node.value)
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for child in children for name in names_under(child)))


def _is_over_groups(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=function), args=arguments):
            return function == "spearman" or (function != "abs" and len(arguments) == 1)
    return False


def names_pooled(rule: ast.expr) -> set[str]:
    """The names that are counted, averaged or ranked over their groups."""
    return {name for node in ast.walk(rule) if _is_over_groups(node) for name in names_under(node)}


def names_by_group(node: ast.AST) -> list[str]:
    """The names whose groups, if they have any, reach the rule's result one by one."""
    if isinstance(node, ast.Name):
        return [node.id]
    if _is_over_groups(node) or isinstance(node, ast.Subscript):
        return []
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [name for child in children for name in names_by_group(child)]


@cache
def names_in(rule: str) -> tuple[str, ...]:
    return tuple(names_under(parse(rule)))


def comparisons(rule: str) -> Iterator[ast.Compare]:
    return (node for node in ast.walk(parse(rule)) if isinstance(node, ast.Compare))


def group_named(index: ast.expr) -> tuple[str, ...]:
    """The labels in `x["a"]` or `x["a", 2]`, as text."""
    try:
        labels = ast.literal_eval(index)
    except (ValueError, TypeError):
        raise RuleError(f'put the group in quotes: ["{ast.unparse(index)}"].') from None
    return tuple(label_text(label) for label in (labels if isinstance(labels, tuple) else (labels,)))


def check_rule(rule: str, names: Mapping[str, Name]) -> Shape:
    """Raises RuleError unless the rule gives a truth, or one for each listed group."""
    shape = _Checker(names).shape(parse(rule))
    if not shape.truth:
        raise RuleError(f"`{tidy(rule)}` is a number, not a yes or no. Compare it with something.")
    if not any(names[name].attributes for name in names_in(rule)):
        raise RuleError(f"`{tidy(rule)}` reads no estimate, so the data could not change its verdict.")
    _require_listed(shape, parse(rule))
    return shape


def _require_listed(shape: Shape, node: ast.expr) -> None:
    if shape.by and shape.groups is None:
        raise RuleError(
            f"`{ast.unparse(node)}` goes over groups that the plan does not list, so a missing one would go "
            f"unseen. Give the phase `expect: {{cells: {{{shape.by[0]}: [...]}}}}`."
        )


class _Checker:
    def __init__(self, names: Mapping[str, Name]) -> None:
        self.names = names

    def shape(self, node: ast.expr) -> Shape:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if abs(number) > 1e300:
                    raise RuleError("a number in the rule is too large.")
                return Shape()
            case ast.Name(id=name):
                return self.named(name).shape
            case ast.Attribute():
                return self.attribute(node)
            case ast.Subscript():
                return self.one_group(node)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.joined([operand], take_truths=True, truth=True)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
                return self.joined([operand])
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC):
                return self.joined([left, right])
            case ast.BoolOp(values=values):
                return self.joined(values, take_truths=True, truth=True)
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(
                isinstance(op, _COMPARISONS) for op in ops
            ):
                return self.joined([left, *rest], truth=True)
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self.call(function, arguments)
        raise RuleError(
            f"`{ast.unparse(node)}` is not part of the rule language, which has numbers, comparisons, "
            f"+ - * / **, and, or, not, and the functions {listing(FUNCTIONS, 20)}."
        )

    def named(self, name: str) -> Name:
        if name not in self.names:
            if name.lower() == OTHERWISE:
                raise RuleError(
                    f"`{OTHERWISE}` is in lower case, and stands alone as the last outcome's rule."
                )
            raise RuleError(f"{name} is neither an estimate nor a threshold. {suggestion(name, self.names)}")
        return self.names[name]

    def attribute(self, node: ast.Attribute) -> Shape:
        owner = node.value.value if isinstance(node.value, ast.Subscript) else node.value
        if not isinstance(owner, ast.Name) or (available := self.named(owner.id).attributes) is None:
            raise RuleError(f"only an estimate has .{node.attr}, and `{ast.unparse(owner)}` is not one.")
        if node.attr not in ATTRIBUTES:
            raise RuleError(f"an estimate has no .{node.attr}. {suggestion(node.attr, ATTRIBUTES)}")
        if node.attr not in available:
            need = "`cluster`: its independent units, or `rows`" if "low" not in available else "`adjust`"
            need = "a `test`" if node.attr == "p" and "low" in available else need
            raise RuleError(f"{owner.id}.{node.attr} needs the estimate {owner.id} to give {need}.")
        return self.shape(node.value)

    def one_group(self, node: ast.Subscript) -> Shape:
        shape, group = self.shape(node.value), group_named(node.slice)
        if len(group) != len(shape.by):
            has = f"is grouped by {listing(shape.by)}" if shape.by else "has no groups"
            raise RuleError(
                f"`{ast.unparse(node)}` gives {plural(len(group), 'label')}, but `{ast.unparse(node.value)}` "
                f"{has}."
            )
        if shape.groups is not None and group not in shape.groups:
            known = sorted(", ".join(labels) for labels in shape.groups)
            raise RuleError(
                f"`{ast.unparse(node)}` is not a listed group. {suggestion(', '.join(group), known)}"
            )
        return Shape(shape.truth)

    def joined(self, operands: list[ast.expr], *, take_truths: bool = False, truth: bool = False) -> Shape:
        result = Shape(truth)
        for operand in operands:
            shape = self.shape(operand)
            if shape.truth != take_truths:
                found, wanted = ("a number", "a comparison") if take_truths else ("a yes or no", "a number")
                raise RuleError(f"`{ast.unparse(operand)}` is {found}, where the rule needs {wanted}.")
            if shape.by and result.by and (shape.by, shape.groups) != (result.by, result.groups):
                raise RuleError(f"`{ast.unparse(operand)}` has other groups than what it is combined with.")
            if shape.by:
                result = Shape(truth, shape.by, shape.groups)
        return result

    def call(self, function: str, arguments: list[ast.expr]) -> Shape:
        if function not in FUNCTIONS:
            raise RuleError(f"there is no function {function}. {suggestion(function, FUNCTIONS)}")
        if function in ("min", "max") and len(arguments) > 1:
            return self.joined(arguments)
        if len(arguments) != (takes := 2 if function == "spearman" else 1):
            raise RuleError(f"{function} takes {plural(takes, 'argument')}, not {len(arguments)}.")
        shape = self.joined(arguments, take_truths=function in OVER_TRUTHS)
        if function == "abs":
            return shape
        for argument in arguments:
            if not self.shape(argument).by:
                raise RuleError(
                    f"{function} goes over groups, and `{ast.unparse(argument)}` has none. Use `by`."
                )
            _require_listed(shape, argument)
        return Shape(truth=function in ("all", "any"))
