"""A rule as a statement about terms, for reasoning about it without data.

A term is a number and a statement is a truth. Thresholds are replaced by their values, `not` is pushed down
into the comparisons, and `all` and `any` become counts, so `prover` has few cases to know.
An expression that is decided by group becomes a statement about one group, which stands for any of them.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.evaluation import SIGNS, evaluate
from prereg.analyses.rules.groups import GroupLabels, groups_of_operands, split_by
from prereg.analyses.rules.ranges import Range
from prereg.analyses.rules.syntax import OVER_TRUTHS, Group, group_named, keys_kept, pools_groups, sides_of

ANY_SIGN = frozenset({-1, 0, 1})


class Facts(Struct, frozen=True):
    """What a plan says about the names in its rules."""

    thresholds: Mapping[str, float | None]
    """Each threshold's value. It is None for a fraction of an anchor, which is measured later."""
    estimates: Mapping[str, Estimate]
    groups: Mapping[str, Sequence[GroupLabels]]
    """Each estimate's groups, where the plan lists them."""
    limits: Mapping[tuple[str, str], Range] = {}
    """Bounds to assume, by estimate and attribute, beyond those that the statistic itself has."""

    @property
    def group_counts(self) -> dict[str, int]:
        """Return how many groups each estimate has, where the plan lists them."""
        return {name: len(groups) for name, groups in self.groups.items()}


class Variable(Struct, frozen=True):
    """A number that only the data will give: an attribute of an estimate, or an anchored threshold."""

    name: str
    attribute: str
    group: Group | None
    """The group that the rule picks. None means any one group, or that there are no groups."""


class Operation(Struct, frozen=True):
    """Arithmetic on the numbers of one group."""

    function: str
    """The name of a function, such as `abs`, or of an operator's class in `ast`, such as `Add`."""
    operands: tuple[Term, ...]


class Pool(Struct, frozen=True):
    """The groups that a function goes over: all of them, or those that share their labels under `by`."""

    by: tuple[str, ...]
    picked: Group | None
    """The labels that the rule picks. None means any one set of labels, or that there is no `by`."""
    fewest: int
    most: int
    """It has from `fewest` to `most` groups. The two differ only if the plan excludes some cells."""


class GroupSummary(Struct, frozen=True):
    """A number over groups, such as `mean(x)`. Its operands are about any one group."""

    function: str
    operands: tuple[Term, ...]
    pool: Pool


class GroupCount(Struct, frozen=True):
    """The number of groups in which a statement holds."""

    statement: Statement
    pool: Pool


class Comparison(Struct, frozen=True):
    """The statement that the sign of `left - right` is one of `signs`."""

    left: Term
    signs: frozenset[int]
    right: Term

    def mirrored(self) -> Comparison:
        """Return the same statement with its sides exchanged."""
        return Comparison(self.right, frozenset(-sign for sign in self.signs), self.left)


class AllOf(Struct, frozen=True):
    """The statement that every part holds."""

    parts: tuple[Statement, ...]


class AnyOf(Struct, frozen=True):
    """The statement that at least one part holds."""

    parts: tuple[Statement, ...]


Term = float | Variable | Operation | GroupSummary | GroupCount
Statement = Comparison | AllOf | AnyOf


def opposite(statement: Statement) -> Statement:
    """Return the statement that this one is false. With unknown values, neither of the two may hold."""
    if isinstance(statement, Comparison):
        return Comparison(statement.left, ANY_SIGN - statement.signs, statement.right)
    parts = tuple(map(opposite, statement.parts))
    return AnyOf(parts) if isinstance(statement, AllOf) else AllOf(parts)


def statement_of(node: ast.expr, facts: Facts, group: Group | None = None) -> Statement:
    """Translate an expression that gives a truth. `group` is the one that an enclosing `[...]` picks."""
    match node:
        case ast.UnaryOp(operand=operand):
            return opposite(statement_of(operand, facts, group))
        case ast.BoolOp(values=operands):
            parts = tuple(statement_of(operand, facts, group) for operand in operands)
            return AllOf(parts) if isinstance(node.op, ast.And) else AnyOf(parts)
        case ast.Subscript(value=owner, slice=index):
            return statement_of(owner, facts, group_named(index))
        case ast.Call(func=ast.Name(id=function), args=[condition]):
            return _quantified(function, statement_of(condition, facts), _pool_of(node, facts, group))
    assert isinstance(node, ast.Compare)
    sides = [term_of(side, facts, group) for side in sides_of(node)]
    links = []
    for op, (left, right) in zip(node.ops, pairwise(sides), strict=True):
        links.append(Comparison(left, SIGNS[type(op)], right))
    return AllOf(tuple(links))


def term_of(node: ast.expr, facts: Facts, group: Group | None = None, attribute: str = "value") -> Term:
    """Translate an expression that gives a number. The result is a float if the plan alone fixes it.

    `group` and `attribute` are handed down from `x["a"].low` to the name `x`.
    """
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _term_of_name(name, facts, group, attribute)
        case ast.Attribute(value=owner):
            return term_of(owner, facts, group, node.attr)
        case ast.Subscript(value=owner, slice=index):
            return term_of(owner, facts, group_named(index), attribute)
        case ast.Call(func=ast.Name(id=function), args=[condition]) if function in OVER_TRUTHS:
            return GroupCount(statement_of(condition, facts), _pool_of(node, facts, group))
    return _term_of_operation(node, facts, group)


def _term_of_name(name: str, facts: Facts, group: Group | None, attribute: str) -> Term:
    threshold = facts.thresholds.get(name)
    if threshold is not None:
        return float(threshold)
    has_groups = name in facts.estimates and facts.estimates[name].by
    return Variable(name, attribute, group if has_groups else None)


def _term_of_operation(node: ast.expr, facts: Facts, group: Group | None) -> Term:
    function, operands = _function_and_operands(node)
    if pools_groups(node):
        of_any_group = tuple(term_of(operand, facts) for operand in operands)
        return GroupSummary(function, of_any_group, _pool_of(node, facts, group))
    terms = tuple(term_of(operand, facts, group) for operand in operands)
    if all(isinstance(term, float) for term in terms):
        constant = evaluate(node, facts.thresholds)
        if isinstance(constant, float):
            return constant
    return terms[0] if function == "UAdd" else Operation(function, terms)


def _function_and_operands(node: ast.expr) -> tuple[str, list[ast.expr]]:
    if isinstance(node, ast.BinOp):
        return type(node.op).__name__, [node.left, node.right]
    if isinstance(node, ast.UnaryOp):
        return type(node.op).__name__, [node.operand]
    assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    return node.func.id, node.args


def _pool_of(call: ast.expr, facts: Facts, picked: Group | None) -> Pool:
    keys = keys_kept(call)
    pools = split_by(keys, groups_of_operands(call, lambda name: facts.groups.get(name, ())))
    if picked in pools:
        return Pool(keys, picked, len(pools[picked]), len(pools[picked]))
    sizes = [len(members) for members in pools.values()] or [0]
    return Pool(keys, None, min(sizes), max(sizes))


def _quantified(function: str, statement: Statement, pool: Pool) -> Statement:
    """Return `all` or `any` of a statement as a comparison of a count."""
    if function == "any":
        return Comparison(GroupCount(statement, pool), SIGNS[ast.GtE], 1.0)
    if pool.fewest == pool.most:
        return Comparison(GroupCount(statement, pool), SIGNS[ast.GtE], float(pool.most))
    # No one number is the size of every pool, so the groups in which the statement fails are counted.
    return Comparison(GroupCount(opposite(statement), pool), SIGNS[ast.LtE], 0.0)
