"""Parsing a rule, and finding the names and comparisons in it.

Guarantees: rules use Python's expression syntax, and are parsed but never executed.
"""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cache

from prereg.artifacts.columns import label_text

OTHERWISE = "otherwise"
"""The rule of a hypothesis's last outcome, which always holds."""
OVER_TRUTHS = ("count", "all", "any")
OVER_NUMBERS = ("mean", "median", "min", "max")
FUNCTIONS = ("abs", *OVER_TRUTHS, *OVER_NUMBERS, "spearman")
ATTRIBUTES = ("low", "high", "p", "p_adjusted", "n")
_MIRRORED: dict[type[ast.cmpop], ast.cmpop] = {ast.Gt: ast.Lt(), ast.GtE: ast.LtE()}

Group = tuple[str, ...]
"""The labels of one group of an estimate, as text, in the order of its `by`."""

_MAX_CHARACTERS = 10_000
_MAX_DEPTH = 100

_TYPESET_SIGNS = str.maketrans({"≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "×": "*", "÷": "/"})
_SILENT_MISTAKES = {
    "#": "would hide the rest of the rule. Put the comment on a line above the rule's key",
    r"(?<![\w.])(?<![eE][+-])\d+,\d+": "has a comma. Write numbers as 0.15 or 1000",
}
"""Patterns that Python would accept with another meaning than the author's, each with its advice."""
_COMMON_SYNTAX_ERRORS = {
    "[“”„‘’]": "is a curly quote. Use a straight one",
    r"&&|\|\||!(?!=)|\b(?:AND|OR|NOT)\b": "is written `and`, `or` or `not`",
    "=>|=<": "is written `>=` or `<=`",
    "%": "is not understood. Write 15% as 0.15",
}
"""Patterns that Python refuses, each with better advice than Python's own."""
_QUOTED = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
_LABELS = rf"({_QUOTED}|\[(?:{_QUOTED}|[-\w.,+ ])*+\])"
"""Matches a quoted string, or the labels in square brackets that pick a group."""


class RuleError(ValueError):
    """A rule cannot be parsed, or does not fit the plan. The caller adds the rule's place in the plan."""


@cache
def parse(rule: str) -> ast.expr:
    """Return a rule's syntax tree, or raise RuleError. The tree is cached, so it must not be changed."""
    if len(rule) > _MAX_CHARACTERS:
        raise RuleError(f"a rule may have {_MAX_CHARACTERS:,} characters, and this has {len(rule):,}.")
    source = _as_python(rule)
    _refuse_mistakes(source, _SILENT_MISTAKES)
    try:
        # Python prints warnings of its own for such spellings as `1and x`.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        _refuse_mistakes(source, _COMMON_SYNTAX_ERRORS)
        cause = getattr(error, "msg", "it is nested too deeply")
        raise RuleError(
            f"cannot read the rule: {cause}. Write it like `lift >= 0.15 and lift.low > 0`."
        ) from None
    _refuse_deep_nesting(tree)
    return tree


def _as_python(rule: str) -> str:
    """Return the rule on one line, with typeset signs and spaces made plain. Labels are left as they are."""
    one_line = " ".join(rule.strip().splitlines())
    parts = re.split(_LABELS, one_line)
    # The split puts labels at the odd positions, and the text between them at the even ones.
    for position in range(0, len(parts), 2):
        parts[position] = re.sub(r"\s", " ", parts[position]).translate(_TYPESET_SIGNS)
    return "".join(parts)


def _refuse_mistakes(source: str, advice_by_pattern: Mapping[str, str]) -> None:
    outside_labels = re.sub(_LABELS, " ", source)
    for pattern, advice in advice_by_pattern.items():
        mistake = re.search(pattern, outside_labels)
        if mistake:
            raise RuleError(f"`{mistake[0]}` {advice}.")


def _refuse_deep_nesting(tree: ast.expr) -> None:
    """Walk the tree level by level, so that everything else in this package can safely recurse."""
    level: list[ast.AST] = [tree]
    for _ in range(_MAX_DEPTH):
        next_level: list[ast.AST] = []
        for node in level:
            next_level.extend(ast.iter_child_nodes(node))
        level = next_level
    if level:
        raise RuleError(f"a rule may be nested {_MAX_DEPTH} deep, and this is deeper.")


def normalise(rule: str) -> str:
    """Return the one standard spelling of a rule, so that respacing it does not count as a change."""
    return ast.unparse(parse(rule))


@cache
def names_in(rule: str) -> tuple[str, ...]:
    """Return the thresholds and estimates that a rule names, each once, from left to right."""
    return tuple(names_under(parse(rule)))


def names_under(node: ast.AST) -> list[str]:
    """Return the thresholds and estimates that an expression names, each once, from left to right."""
    if isinstance(node, ast.Name):
        return [] if node.id == OTHERWISE else [node.id]
    if isinstance(node, ast.Subscript):
        return names_under(node.value)
    names = []
    for operand in operands_of(node):
        names += names_under(operand)
    return list(dict.fromkeys(names))


def in_standard_order(rule: str) -> str:
    """Return a text that two rules share if only the order of their parts, or a trailing `.0`, differs."""
    tree = deepcopy(parse(rule))
    _standardise(tree)
    return ast.unparse(tree)


def _standardise(node: ast.AST) -> None:
    """Sort the parts of each `and` and `or`, turn each `>` into `<`, and write whole numbers as such."""
    if isinstance(node, ast.Subscript):  # What is in the brackets is a label, and no number.
        _standardise(node.value)
        return
    for operand in operands_of(node):
        _standardise(operand)
    if isinstance(node, ast.BoolOp):
        node.values.sort(key=ast.unparse)
    elif isinstance(node, ast.Compare) and all(type(sign) in _MIRRORED for sign in node.ops):
        node.left, *node.comparators = reversed(sides_of(node))
        node.ops = [_MIRRORED[type(sign)] for sign in reversed(node.ops)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, float) and node.value.is_integer():
        node.value = int(node.value)


def with_names(rule: str, rename: Callable[[str], str]) -> str:
    """Return a rule with another name for each threshold and estimate."""
    tree = deepcopy(parse(rule))
    queue: list[ast.AST] = [tree]
    while queue:
        node = queue.pop()
        if isinstance(node, ast.Name) and node.id != OTHERWISE:
            node.id = rename(node.id)
        queue += [node.value] if isinstance(node, ast.Subscript) else operands_of(node)
    return ast.unparse(tree)


@cache
def picks_of(rule: str, name: str) -> tuple[Group | None, ...]:
    """Return the group that each use of an estimate picks with square brackets, or None for a plain use.

    Brackets around a function over groups, as in `any(x > 0, by="layer")[2]`, pick none of the estimate's.
    """
    picks: list[Group | None] = []
    queue: list[ast.AST] = [parse(rule)]
    while queue:
        node = queue.pop()
        if isinstance(node, ast.Subscript) and names_under(node.value) == [name] and not names_pooled(node):
            picks.append(group_named(node.slice))
        elif isinstance(node, ast.Name) and node.id == name:
            picks.append(None)
        else:
            queue += operands_of(node)
    return tuple(picks)


def names_pooled(tree: ast.expr) -> set[str]:
    """Return the names that are counted, averaged or ranked over their groups."""
    names = set()
    for node in ast.walk(tree):
        if pools_groups(node):
            names.update(names_under(node))
    return names


def operands_of(node: ast.AST) -> Iterable[ast.AST]:
    """Return a node's children, leaving out the name of a function that it calls, and its `by`."""
    return node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)


def pools_groups(node: ast.AST) -> bool:
    """Return whether this is a call that makes one result of many groups: `min(x)` is, `min(x, y)` not."""
    match node:
        case ast.Call(func=ast.Name(id="spearman")):
            return True
        case ast.Call(func=ast.Name(id=function), args=[_]):
            return function != "abs"
    return False


def keys_kept(node: ast.AST) -> tuple[str, ...]:
    """Return the columns that a call names, as in `by=("family", "layer")`, or raise RuleError."""
    if not isinstance(node, ast.Call) or not node.keywords:
        return ()
    written = node.keywords[0].value
    keys = []
    for item in written.elts if isinstance(written, ast.Tuple | ast.List) else [written]:
        match item:
            case ast.Constant(value=str() as key):
                keys.append(key)
            case _:
                raise RuleError(f'put the column in quotes: by="{ast.unparse(item)}".')
    return tuple(keys)


def comparisons(rule: str) -> list[ast.Compare]:
    """Return every comparison in a rule, with outer ones before those that they contain."""
    return [node for node in ast.walk(parse(rule)) if isinstance(node, ast.Compare)]


def sides_of(comparison: ast.Compare) -> list[ast.expr]:
    """Return the expressions that are compared. A chain such as `0 < x < 1` has more than two."""
    return [comparison.left, *comparison.comparators]


def attributes_in(expression: ast.expr) -> list[tuple[str, str]]:
    """Return each estimate and attribute that an expression reads, once: `("x", "low")` for `x["a"].low`."""
    attributes = []
    for node in ast.walk(expression):
        if isinstance(node, ast.Attribute):
            attributes.append((names_under(node)[0], node.attr))
    return list(dict.fromkeys(attributes))


def group_named(index: ast.expr) -> Group:
    """Return the group that the index of `x["a"]` or `x["a", 2]` names, or raise RuleError."""
    try:
        labels = ast.literal_eval(index)
    except (ValueError, TypeError):
        raise RuleError(f'put the group in quotes: ["{ast.unparse(index)}"].') from None
    if not isinstance(labels, tuple):
        labels = (labels,)
    return tuple(map(label_text, labels))
