"""The numbers in a decision's rules that someone could move, and where moving one changes a comparison."""

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from prereg.analyses.rules.evaluation import Evidence, evaluate
from prereg.analyses.rules.syntax import names_in, names_under, parse
from prereg.analyses.rules.values import ends

_MOVED = "moved number"
"""No rule can hold this name."""


class Knob(Struct, frozen=True):
    places: tuple[str, ...]
    """The comparisons that it is a side of."""
    value: float
    key: str | tuple[object, ...]
    """A threshold's name. For a literal, its value and what it is compared with."""
    axes: frozenset[str]
    """The estimates that it is compared with directly, and so shares a scale with."""

    @property
    def name(self) -> str:
        return self.key if isinstance(self.key, str) else f"{self.value:g}"


class Bound(Struct, frozen=True):
    """A number that a rule holds an estimate, or an end of its interval, against."""

    estimate: str
    label: str
    value: float
    thresholds: tuple[str, ...]


def knobs(rules: Sequence[str], evidence: Evidence) -> list[Knob]:
    """A literal that recurs is one knob. The 0 of `x.low > 0` counts only if there is nothing else."""
    found: dict[str | tuple[object, ...], Knob] = {}
    for name in (name for rule in rules for name in names_in(rule)):
        if isinstance(value := evidence.get(name), int | float):
            found[name] = Knob((), value, name, frozenset())
    for compare, side, other in (pair for rule in rules for pair in _sides(parse(rule))):
        if (key := _key(side, other)) is not None and (isinstance(key, tuple) or key in found):
            knob = found.get(key) or Knob((), evaluate(side, evidence), key, frozenset())
            axes = knob.axes.union(filter(None, [_plotted(other, evidence)]))
            found[key] = Knob(
                tuple(dict.fromkeys((*knob.places, ast.unparse(compare)))), knob.value, key, axes
            )
    chosen = [knob for knob in found.values() if knob.value or isinstance(knob.key, str)]
    return chosen or list(found.values())


def bounds(rules: Sequence[str], evidence: Evidence) -> list[Bound]:
    found = []
    for _, side, other in (pair for rule in rules for pair in _sides(parse(rule))):
        is_fixed = not any(isinstance(evidence.get(name), list) for name in names_under(side))
        if (
            is_fixed
            and (name := _plotted(other, evidence))
            and (value := evaluate(side, evidence)) is not None
        ):
            groups = [ast.unparse(node.slice) for node in ast.walk(other) if isinstance(node, ast.Subscript)]
            scope, text = f"for {groups[0]}" if groups else "", ast.unparse(side) if names_under(side) else ""
            for sign in (1, -1) if isinstance(other, ast.Call) else (1,):
                label = f"-({text})" if text and sign < 0 else text
                found.append(Bound(name, f"{label} {scope}".strip(), sign * value, tuple(names_under(side))))
    return list(dict.fromkeys(found))


def with_knob(rule: str, knob: Knob, value: float) -> str:
    return ast.unparse(_replaced(rule, knob, ast.Constant(value)))


def turning_points(rules: Sequence[str], evidence: Evidence, knob: Knob) -> list[float] | None:
    """Each value at which some comparison changes. None unless they are all straight lines in the knob."""
    points: set[float] = set()
    for rule in rules:
        for _, side, other in _sides(_replaced(rule, knob, ast.Name(_MOVED))):
            if _holds_it(side):
                if not _is_straight(gap := ast.BinOp(side, ast.Sub(), other)):
                    return None
                points.update(_roots(gap, evidence))
    return sorted({float(f"{point:.13g}") + 0.0 for point in points})


def _sides(tree: ast.expr) -> Iterator[tuple[ast.Compare, ast.expr, ast.expr]]:
    """Each side of each comparison, with the one that faces it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            for left, right in pairwise([node.left, *node.comparators]):
                yield from ((node, left, right), (node, right, left))


def _key(side: ast.expr, other: ast.expr) -> str | tuple[object, ...] | None:
    match side:
        case ast.Name(id=name):
            return name
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            # An estimate and the ends of its interval are on one scale. Its p-value and a count are not.
            is_end = isinstance(other, ast.Attribute) and other.attr in ("low", "high")
            return evaluate(side, {}), ast.unparse(other.value if is_end else other)  # type: ignore[attr-defined]
    return None


def _plotted(node: ast.expr, evidence: Evidence) -> str | None:
    match node:
        case ast.Name(id=name) if isinstance(evidence.get(name), list):
            return name
        case (
            ast.Attribute(value=inner, attr="low" | "high")
            | ast.Subscript(value=inner)
            | ast.Call(func=ast.Name(id="abs"), args=[inner])
        ):
            return _plotted(inner, evidence)
    return None


def _replaced(rule: str, knob: Knob, new: ast.expr) -> ast.expr:
    class Replace(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return new if node.id == knob.key else node

        def visit_Compare(self, node: ast.Compare) -> ast.expr:
            chosen = {
                id(side) for own, side, other in _sides(node) if own is node and _key(side, other) == knob.key
            }
            left, *rest = (
                new if id(side) in chosen else self.visit(side) for side in (node.left, *node.comparators)
            )
            return ast.Compare(left, node.ops, rest)

    replaced: ast.expr = Replace().visit(ast.parse(rule, mode="eval").body)
    return replaced


def _holds_it(node: ast.AST) -> bool:
    """Other than inside a further comparison, as in `count(x > it)`, which has turning points of its own."""
    if isinstance(node, ast.Name):
        return node.id == _MOVED
    return not isinstance(node, ast.Compare) and any(map(_holds_it, ast.iter_child_nodes(node)))


def _is_straight(node: ast.expr) -> bool:
    def is_fixed(part: ast.expr) -> bool:
        return _MOVED not in names_under(part)

    match node:
        case ast.UnaryOp(operand=operand):
            return _is_straight(operand)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return _is_straight(left) and _is_straight(right)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right) if is_fixed(right):
            return _is_straight(left)
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if is_fixed(left):
            return _is_straight(right)
    return isinstance(node, ast.Name) or is_fixed(node)


def _roots(gap: ast.expr, evidence: Evidence) -> Iterator[float]:
    def at(value: float) -> list[float]:
        found = evaluate(gap, {**evidence, _MOVED: value})
        numbers = found.values() if isinstance(found, dict) else [found]
        return [end for number in numbers if number is not None for end in ends(number)]

    start = at(0.0)
    step = max([1.0, *map(abs, start)])
    yield from (
        -step * first / (second - first)
        for first, second in zip(start, at(step), strict=False)
        if first != second
    )
